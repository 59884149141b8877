#include "cli/relay.h"

#include <unistd.h>

#include "base/table.h"
#include "base/units.h"
#include "base/worker.h"
#include "record/batch.h"

/* Small, so that the outputs start on a burst while it is still being read, and its memory is free
 * again as they go. */
#define BATCH_BYTES ((size_t)64 << 10)
/* Past this, batches wait packed. A backlog is as long as the outputs' longest wait for a
 * processor, so unpacked it would make memory creep up all through a trace. */
#define BACKLOG_BYTES ((size_t)1 << 20)
#define CROWDED_BYTES ((size_t)32 << 20)
/* Only calls can be left out. Past this much of anything else, the relay waits after all. */
#define FULL_BYTES (2 * CROWDED_BYTES)
#define MAX_AWAITED_EXITS (1U << 18)

struct relay {
    struct record_sink sink;
    void (*rest)(void *context);
    pthread_t thread;

    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct batch *oldest, *newest; /* a batch stays until it has been dealt with */
    size_t waiting_bytes;          /* as they would be unpacked */
    bool is_closing;

    /* The giver's alone. */
    struct buffer taken;
    bool has_backlog, is_crowded;
    struct table left_out; /* calls whose exit is still to come, by sequence number */
    struct table losers;   /* the threads that made them, by pid and tid */
    struct gt_loss loss;
    uint64_t lost_calls;
};

static void *pass_on(void *context)
{
    struct relay *relay = context;
    pthread_mutex_lock(&relay->lock);
    while (relay->oldest || !relay->is_closing) {
        struct batch *batch = relay->oldest;
        if (!batch) {
            pthread_cond_wait(&relay->changed, &relay->lock);
            continue;
        }
        pthread_mutex_unlock(&relay->lock);
        batch__give(batch, relay->sink);
        relay->rest(relay->sink.context);
        pthread_mutex_lock(&relay->lock);
        relay->oldest = batch->next;
        relay->waiting_bytes -= sizeof(*batch) + batch->size;
        free(batch);
        pthread_cond_broadcast(&relay->changed);
    }
    pthread_mutex_unlock(&relay->lock);
    return NULL;
}

struct relay *relay__new(struct record_sink sink, void (*rest)(void *context))
{
    struct relay *relay = xmalloc(sizeof(*relay));
    *relay = (struct relay){.sink = sink,
                            .rest = rest,
                            .lock = PTHREAD_MUTEX_INITIALIZER,
                            .changed = PTHREAD_COND_INITIALIZER};
    if (thread__start(&relay->thread, pass_on, relay))
        return relay;
    free(relay);
    return NULL;
}

static void own_up(struct relay *relay)
{
    struct buffer note = {0};
    char *text = xasprintf("an output fell behind and lost %s calls; the recording has them",
                           units__grouped(relay->loss.calls).text);
    record__begin(&note, RECORD_NOTE, relay->loss.header.time_ns, 0);
    record__add_text(&note, TAG_KIND, "behind");
    record__add_text(&note, TAG_TEXT, text);
    buffer__add(&relay->taken, note.bytes, note.size);
    buffer__add(&relay->taken, &relay->loss, sizeof(relay->loss));
    /* The ends of their ranges and pauses may have been among those calls. */
    table_each (slot, &relay->losers) {
        struct gt_loss gap = {relay->loss.header, 0};
        gap.header.pid = (uint32_t)slot->a;
        gap.header.tid = (uint32_t)slot->b;
        buffer__add(&relay->taken, &gap, sizeof(gap));
    }
    table__free(&relay->losers, NULL);
    relay->lost_calls += relay->loss.calls;
    relay->loss.calls = 0;
    buffer__free(&note);
    free(text);
}

static bool leaves_out(struct relay *relay, const struct gt_header *record)
{
    if (record->kind == GT_RECORD_EXIT || record->kind == GT_RECORD_LOST_EXIT)
        return relay->left_out.count &&
               table__remove(&relay->left_out, ((const struct gt_exit *)record)->sequence, 0);
    if (record->kind == RECORD_STACK) /* of the entry that comes next */
        return relay->is_crowded;
    if (record->kind != GT_RECORD_ENTRY || !relay->is_crowded)
        return false;
    if (!relay->loss.calls++)
        relay->loss.header =
            (struct gt_header){sizeof(relay->loss), GT_RECORD_LOSS, .time_ns = record->time_ns};
    table__put(&relay->losers, record->pid, record->tid, relay);
    /* Calls that never return would pile up. */
    if (relay->left_out.count == MAX_AWAITED_EXITS)
        table__free(&relay->left_out, NULL);
    table__put(&relay->left_out, ((const struct gt_entry *)record)->sequence, 0, relay);
    return true;
}

static void add_to_lost_calls(struct gt_header *end, uint64_t calls)
{
    size_t size;
    uint64_t *lost = (void *)record__field(end, TAG_LOST_CALLS, 0, &size);
    if (size == sizeof(*lost))
        *lost += calls;
}

void relay__take(struct relay *relay, const struct gt_header *record)
{
    if (leaves_out(relay, record))
        return;
    if (relay->loss.calls && (record->kind == GT_RECORD_ENTRY || record->kind == RECORD_END))
        own_up(relay);
    size_t at = relay->taken.size;
    buffer__add(&relay->taken, record, record->size);
    if (record->kind == RECORD_END)
        add_to_lost_calls((void *)(relay->taken.bytes + at), relay->lost_calls);
    if (relay->taken.size >= BATCH_BYTES)
        relay__flush(relay);
}

void relay__flush(struct relay *relay)
{
    bool packs = relay->has_backlog && relay->taken.size >= BATCH_BYTES / 16;
    struct batch *batch = relay->taken.size ? batch__new(&relay->taken, packs) : NULL;
    relay->taken.size = 0;
    pthread_mutex_lock(&relay->lock);
    while (relay->waiting_bytes >= FULL_BYTES)
        pthread_cond_wait(&relay->changed, &relay->lock);
    if (batch) {
        *(relay->oldest ? &relay->newest->next : &relay->oldest) = batch;
        relay->newest = batch;
        relay->waiting_bytes += sizeof(*batch) + batch->size;
    }
    relay->has_backlog = relay->waiting_bytes >= BACKLOG_BYTES;
    relay->is_crowded = relay->waiting_bytes >= CROWDED_BYTES;
    pthread_mutex_unlock(&relay->lock);
    if (batch)
        pthread_cond_broadcast(&relay->changed);
}

bool relay__drain(struct relay *relay, unsigned timeout_ms)
{
    relay__flush(relay);
    for (;; timeout_ms--) {
        pthread_mutex_lock(&relay->lock);
        bool is_idle = !relay->oldest;
        pthread_mutex_unlock(&relay->lock);
        if (is_idle || !timeout_ms)
            return is_idle;
        usleep(1000);
    }
}

void relay__free(struct relay *relay)
{
    if (!relay)
        return;
    relay__flush(relay);
    pthread_mutex_lock(&relay->lock);
    relay->is_closing = true;
    pthread_cond_broadcast(&relay->changed);
    pthread_mutex_unlock(&relay->lock);
    pthread_join(relay->thread, NULL);
    buffer__free(&relay->taken);
    table__free(&relay->left_out, NULL);
    table__free(&relay->losers, NULL);
    free(relay);
}
