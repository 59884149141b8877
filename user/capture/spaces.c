#include "capture/spaces.h"

#include <sys/resource.h>

#include "base/units.h"
#include "capture/procfs.h"

#define SNAPSHOTS_KEPT 4
#define MAX_IMAGES 8192
#define PROCESSES_BETWEEN_PRUNES 1024
#define DEAD_PROCESS_KEPT_NS (60 * NS_PER_S)

struct history {
    struct snapshot {
        uint64_t time_ns;
        struct address_space space;
    } snapshots[SNAPSHOTS_KEPT]; /* oldest first */
    size_t count;
};

void spaces__init(struct spaces *spaces)
{
    *spaces = (struct spaces){.lock = PTHREAD_MUTEX_INITIALIZER};
}

static void drop_oldest(struct history *history)
{
    address_space__free(&history->snapshots[0].space);
    memmove(history->snapshots, history->snapshots + 1, --history->count * sizeof(struct snapshot));
}

static void free_history(void *each)
{
    struct history *history = each;
    while (history && history->count)
        drop_oldest(history);
    free(history);
}

void spaces__free(struct spaces *spaces)
{
    table__free(&spaces->by_pid, free_history);
    image_cache__free(&spaces->images);
}

/* A process that never made a call ends with no word in the stream. */
static void prune(struct spaces *spaces, uint64_t now_ns)
{
    pid_list dead = {0};
    table_each (slot, &spaces->by_pid) {
        const struct history *history = slot->value;
        if (history->snapshots[history->count - 1].time_ns + DEAD_PROCESS_KEPT_NS < now_ns &&
            procfs__status_number((pid_t)slot->a, "Tgid") < 0)
            vec_push(&dead, (pid_t)slot->a);
    }
    vec_each (pid, &dead)
        free_history(table__remove(&spaces->by_pid, (uint64_t)*pid, 0));
    vec_free(&dead);
}

static void copy_space(struct address_space *to, const struct address_space *from)
{
    to->code.count = 0;
    vec_each (code, &from->code)
        vec_push(&to->code, *code);
}

static bool covers(const struct address_space *newer, const struct address_space *older)
{
    vec_each (code, &older->code) {
        uint64_t linked;
        if (address_space__code_at(newer, code->start, &linked) != code->image)
            return false;
    }
    return true;
}

/* Takes the snapshot's space. */
static void add(struct spaces *spaces, pid_t pid, struct snapshot snapshot)
{
    struct history *history = table__get(&spaces->by_pid, (uint64_t)pid, 0);
    if (!history) {
        if (spaces->by_pid.count % PROCESSES_BETWEEN_PRUNES == PROCESSES_BETWEEN_PRUNES - 1)
            prune(spaces, snapshot.time_ns);
        history = xcalloc(1, sizeof(*history));
        table__put(&spaces->by_pid, (uint64_t)pid, 0, history);
    }
    if (history->count && covers(&snapshot.space, &history->snapshots[history->count - 1].space))
        address_space__free(&history->snapshots[--history->count].space);
    spaces->has_dropped |= history->count == SNAPSHOTS_KEPT;
    if (history->count == SNAPSHOTS_KEPT)
        drop_oldest(history);
    history->snapshots[history->count++] = snapshot;
}

/* Each image holds a descriptor, and probes need those more. */
static bool has_room(const struct spaces *spaces)
{
    struct rlimit files;
    size_t images = spaces->images.by_inode.count;
    return images < MAX_IMAGES && (getrlimit(RLIMIT_NOFILE, &files) || images < files.rlim_cur / 4);
}

void spaces__snapshot(struct spaces *spaces, pid_t pid)
{
    pthread_mutex_lock(&spaces->lock);
    struct snapshot snapshot = {.time_ns = clock_ns(CLOCK_MONOTONIC)};
    spaces->has_run_out |= !has_room(spaces);
    if (has_room(spaces) && !address_space__refresh(&snapshot.space, &spaces->images, pid))
        add(spaces, pid, snapshot);
    pthread_mutex_unlock(&spaces->lock);
}

static uint64_t distance(uint64_t a, uint64_t b)
{
    return a > b ? a - b : b - a;
}

bool spaces__find(struct spaces *spaces, pid_t pid, uint64_t time_ns, uint64_t address,
                  struct address_space *space)
{
    pthread_mutex_lock(&spaces->lock);
    const struct history *history = table__get(&spaces->by_pid, (uint64_t)pid, 0);
    const struct snapshot *best = NULL;
    for (size_t i = 0; history && i < history->count; i++) {
        const struct snapshot *snapshot = &history->snapshots[i];
        uint64_t linked;
        if (address_space__image_at(&snapshot->space, address, &linked) &&
            (!best || distance(snapshot->time_ns, time_ns) <= distance(best->time_ns, time_ns)))
            best = snapshot;
    }
    if (best)
        copy_space(space, &best->space);
    pthread_mutex_unlock(&spaces->lock);
    return best;
}

void spaces__inherit(struct spaces *spaces, pid_t child, pid_t parent, uint64_t time_ns)
{
    pthread_mutex_lock(&spaces->lock);
    const struct history *history = table__get(&spaces->by_pid, (uint64_t)parent, 0);
    const struct history *own = table__get(&spaces->by_pid, (uint64_t)child, 0);
    if (history && !own) {
        size_t i = history->count - 1;
        while (i && history->snapshots[i].time_ns > time_ns)
            i--;
        struct snapshot snapshot = {.time_ns = time_ns};
        copy_space(&snapshot.space, &history->snapshots[i].space);
        add(spaces, child, snapshot);
    }
    pthread_mutex_unlock(&spaces->lock);
}

void spaces__forget(struct spaces *spaces, pid_t pid, uint64_t time_ns)
{
    pthread_mutex_lock(&spaces->lock);
    struct history *history = table__get(&spaces->by_pid, (uint64_t)pid, 0);
    spaces->has_dropped |= history != NULL;
    while (history && history->count && history->snapshots[0].time_ns < time_ns)
        drop_oldest(history);
    if (history && !history->count)
        free(table__remove(&spaces->by_pid, (uint64_t)pid, 0));
    pthread_mutex_unlock(&spaces->lock);
}

static void mark_images(struct table *in_use, const struct history *history)
{
    for (size_t i = 0; i < history->count; i++)
        vec_each (code, &history->snapshots[i].space.code)
            table__put(in_use, (uintptr_t)code->image, 0, code->image);
}

void spaces__collect(struct spaces *spaces, struct table *in_use)
{
    pthread_mutex_lock(&spaces->lock);
    if (spaces->has_dropped) {
        table_each (slot, &spaces->by_pid)
            mark_images(in_use, slot->value);
        struct table kept = {0};
        table_each (slot, &spaces->images.by_inode) {
            if (table__get(in_use, (uintptr_t)slot->value, 0))
                table__put(&kept, slot->a, slot->b, slot->value);
            else
                image__close(slot->value);
        }
        table__free(&spaces->images.by_inode, NULL);
        spaces->images.by_inode = kept;
    }
    spaces->has_dropped = false;
    pthread_mutex_unlock(&spaces->lock);
}
