/* The ranges that markers begin and end. A program need not nest them with its calls, or with each
 * other, but outputs count on a tree. So a range that outlasts what is around it is split there and
 * carried on outside, and one that is ended from a call inside it lasts until that returns. */
#include "base/units.h"
#include "trace/nesting_private.h"

#define MAX_RANGE_DEPTH 256
#define MAX_OPEN_RANGES 65536
/* On a user-level thread's stack, how far above its beginning a range is taken to reach. */
#define OTHER_STACK_REACH 4096

static struct open_call *next_range(const struct open_call *range)
{
    return range->outer ? range->outer->nearest_range : NULL;
}

static struct open_call *innermost_of_family(const struct open_call *innermost, uint64_t family,
                                             const char *name)
{
    struct open_call *range = innermost ? innermost->nearest_range : NULL;
    while (range && (range->family != family || range->fate != CALL_OPEN ||
                     (name && !range->excess && strcmp(range->call.probe->name, name) != 0)))
        range = next_range(range);
    return range;
}

static uint64_t stack_pointer_for(const struct open_call *range, uint64_t lowest)
{
    if (range->outer)
        return range->outer->stack_pointer;
    if (range->thread)
        return UINT64_MAX;
    uint64_t top = entry_of(range)->stack_pointer + entry_of(range)->stack_above;
    return lowest + OTHER_STACK_REACH < top ? lowest + OTHER_STACK_REACH : top;
}

void ranges__begin(struct nesting *nesting, struct open_call *open, uint64_t family)
{
    nesting__locate(nesting, open);
    if (nesting->open_ranges < MAX_OPEN_RANGES &&
        (!open->outer || open->outer->range_depth < MAX_RANGE_DEPTH)) {
        open->family = family;
        nesting__open(nesting, open, stack_pointer_for(open, entry_of(open)->stack_pointer));
        return;
    }
    struct open_call *around = innermost_of_family(open->outer, family, NULL);
    if (around)
        around->excess++;
    nesting->dropped_ranges++;
    nesting__recycle(nesting, open);
}

void ranges__end(struct nesting *nesting, struct open_call *open, uint64_t family, const char *name)
{
    nesting__locate(nesting, open);
    struct open_call *range = innermost_of_family(open->outer, family, name);
    if (!range) {
        nesting->unmatched_ends++;
    } else if (range->excess) {
        range->excess--;
    } else {
        range->fate = CALL_RETURNED;
        ranges__settle(nesting, open->outer);
    }
    nesting__recycle(nesting, open);
}

bool ranges__end_async(struct nesting *nesting, struct traced_process *process, uint64_t family,
                       uint64_t id, enum call_end end)
{
    struct open_call *range = table__get(&process->async_ranges, family, id);
    if (!range)
        return false;
    /* Even where one thread ends it, that thread's counts are not the range's. */
    ((struct gt_header *)range->entry.bytes)->counter_epoch = 0;
    if (end == CALL_RETURNED)
        nesting__measure(nesting, range);
    nesting__close(nesting, range, end);
    return true;
}

void ranges__begin_async(struct nesting *nesting, struct open_call *open, uint64_t family,
                         uint64_t id)
{
    struct traced_process *process = process_of(open);
    ranges__end_async(nesting, process, family, id, CALL_LOST);
    if (nesting->open_ranges >= MAX_OPEN_RANGES) {
        nesting->dropped_ranges++;
        nesting__recycle(nesting, open);
        return;
    }
    open->family = family;
    open->async_id = id;
    table__put(&process->async_ranges, family, id, open);
    nesting__open(nesting, open, 0);
}

/* The next piece starts with the record that ended the last. */
static void carry_on(struct nesting *nesting, struct open_call *range, struct open_call *outer)
{
    struct gt_entry *entry = (void *)range->entry.bytes;
    entry->header.time_ns = nesting->now.time_ns;
    entry->header.counter_epoch = nesting->now.counter_epoch;
    if (nesting->now_counters) {
        entry->header.tid = nesting->now.tid;
        memcpy(entry + 1, nesting->now_counters, nesting->layout.slot_count * sizeof(uint64_t));
    }
    range->outer = outer;
    nesting__open(nesting, range, stack_pointer_for(range, range->stack_pointer));
}

struct open_call *ranges__settle(struct nesting *nesting, struct open_call *innermost)
{
    struct open_call *ended = NULL;
    for (struct open_call *open = innermost; open && open->family; open = open->outer)
        if (open->fate != CALL_OPEN)
            ended = open;
    if (ended) {
        innermost = ended->outer;
        nesting__abandon(nesting, ended);
    }
    for (struct open_call *range; (range = nesting->carried); innermost = range) {
        nesting->carried = range->next_root;
        carry_on(nesting, range, innermost);
    }
    return innermost;
}

void ranges__doom(struct open_call *innermost, enum call_end fate)
{
    for (struct open_call *range = innermost->nearest_range; range; range = next_range(range))
        range->fate = fate;
}

/* Of the chains on the process's stacks; with a `tid`, of those that this thread was last on. */
static void doom_chains(struct nesting *nesting, struct traced_process *process, uint32_t tid,
                        enum call_end fate)
{
    VEC(struct open_call *) chains = {0};
    for (struct open_call *root = process->roots; root; root = root->next_root) {
        struct open_call *innermost = root->thread ? root->thread->innermost : root;
        while (innermost->inner)
            innermost = innermost->inner;
        if (!tid || (innermost->call.tid == tid && root->call.probe->kind != PROBE_ASYNC_RANGE))
            vec_push(&chains, innermost);
    }
    nesting__forget_counters(nesting);
    vec_each (innermost, &chains) {
        ranges__doom(*innermost, fate);
        ranges__settle(nesting, *innermost);
    }
    vec_free(&chains);
}

void nesting__miss_markers(struct nesting *nesting)
{
    table_each (slot, &nesting->processes)
        doom_chains(nesting, slot->value, 0, CALL_NOT_PROBED);
}

/* The dropped records may have held any number of beginnings and ends. */
void nesting__lose_calls(struct nesting *nesting, uint32_t pid, uint32_t tid)
{
    struct traced_process *process = table__get(&nesting->processes, pid, 0);
    if (!process || !tid)
        return;
    pauses__take_loss(nesting, &process->process, tid);
    doom_chains(nesting, process, tid, CALL_LOST);
}

void ranges__tell_shortfalls(struct nesting *nesting, uint64_t now_ns)
{
    if (nesting->unmatched_ends)
        nesting__note(nesting, "info", 0, now_ns,
                      "%s end%s of a range had no beginning in the trace, and so no effect",
                      units__grouped(nesting->unmatched_ends).text,
                      plural(nesting->unmatched_ends));
    if (nesting->dropped_ranges)
        nesting__note(nesting, "skipped", 0, now_ns,
                      "%s range%s left out, past %d levels or %d open at once; does "
                      "the program end each one?",
                      units__grouped(nesting->dropped_ranges).text, plural(nesting->dropped_ranges),
                      MAX_RANGE_DEPTH, MAX_OPEN_RANGES);
    nesting->unmatched_ends = nesting->dropped_ranges = 0;
}
