/* Takes the records of entries and exits, and pairs them. */
#include "base/diag.h"
#include "trace/nesting_private.h"

#define MAX_OPEN_CALLS (1U << 18)

const struct gt_entry *nesting__entry(const struct call *call)
{
    return entry_of((const struct open_call *)call);
}

void nesting__list_open(const struct audience *audience, call_list *calls)
{
    table_each (stream, &audience->open)
        table_each (slot, &((const struct nesting *)stream->value)->open)
            if (((const struct call *)slot->value)->id)
                vec_push(calls, slot->value);
}

/* Lists the reads from `at` on. Those that had no room are missing from the end. */
static bool index_reads(const struct gt_header *record, size_t at, unsigned limit,
                        const struct gt_read_result **reads, unsigned *count)
{
    for (*count = 0; *count < limit && at + sizeof(**reads) <= record->size; ++*count) {
        const struct gt_read_result *read = (const void *)((const char *)record + at);
        reads[*count] = read;
        at += sizeof(*read) + (((size_t)read->size + 7) & ~(size_t)7);
    }
    return at <= record->size;
}

/* Takes a spare call and fills in its data, or returns NULL if the entry is malformed. */
static struct open_call *copy_entry(struct nesting *nesting, const struct gt_entry *entry,
                                    const struct probe *probe)
{
    if (!nesting->spare)
        nesting->spare = xcalloc(1, sizeof(*nesting->spare));
    struct open_call *open = nesting->spare;
    struct call_data *data = &open->call.data;
    size_t words_at = sizeof(*entry) + nesting->layout.slot_count * sizeof(uint64_t);
    open->entry.size = 0;
    buffer__add(&open->entry, entry, entry->header.size);
    data->entry_read_count = 0;
    bool is_bare = entry->header.flags & GT_ENTRY_BEFORE_ATTACH;
    if (!is_bare &&
        !index_reads(&entry_of(open)->header,
                     words_at + probe->layout.word_count * sizeof(uint64_t),
                     probe->layout.entry_read_count, data->entry_reads, &data->entry_read_count))
        return NULL;
    data->words = (const void *)(open->entry.bytes + words_at);
    data->readable_words = is_bare ? 0 : probe->layout.word_count;
    if ((entry->header.flags & GT_ENTRY_NO_STACK_WORDS) &&
        data->readable_words > nesting->argument_registers)
        data->readable_words = nesting->argument_registers;
    data->exit_read_count = 0;
    nesting->spare = open->next_root;
    open->call.id = 0;
    open->call.end = open->fate = CALL_OPEN;
    open->call.probe = probe;
    open->call.process = nesting__process(nesting, entry->header.pid);
    open->sequence = entry->sequence;
    open->family = open->excess = 0;
    open->outer = NULL;
    open->thread = NULL;
    return open;
}

bool nesting__enter(struct nesting *nesting, const struct gt_entry *entry,
                    const struct probe *probe)
{
    if (nesting->open.count >= MAX_OPEN_CALLS || entry->header.size > 2 * GT_MAX_RECORD_BYTES ||
        table__get(&nesting->open, entry->sequence, 0) ||
        table__get(&nesting->awaited, entry->sequence, 0))
        return false;
    struct open_call *open = copy_entry(nesting, entry, probe);
    if (!open)
        return false;
    nesting->now = entry->header;
    nesting->now_counters = (const void *)(entry + 1);
    uint32_t roles = probe->function->roles;
    bool is_marker = roles && api_function__is_marker(probe->function);
    if ((roles & (API_ROLE_BIT(PAUSE) | API_ROLE_BIT(RESUME))) &&
        !(entry->header.flags & GT_ENTRY_BEFORE_ATTACH))
        pauses__take(nesting, &open->call, entry->header.tid);
    if (is_marker) {
        markers__take(nesting, open);
        return true;
    }
    nesting__locate(nesting, open);
    nesting__open(nesting, open, entry->stack_pointer);
    /* Past the kernel's depth limit a call stays open instead, so that the calls in it nest. */
    if (probe->returns == GT_RETURNS_UNSEEN && !open->call.began_earlier)
        nesting__close(nesting, open, CALL_NOT_PROBED);
    return true;
}

void nesting__forget_counters(struct nesting *nesting)
{
    nesting->now.counter_epoch = 0;
    nesting->now_counters = NULL;
}

/* A function with probes on its return instructions never reaches one after a tail call, so it
 * ends when its callee does. */
static struct open_call *tail_caller(const struct open_call *open)
{
    return open->tail_chain && !open->outer->call.began_earlier &&
                   open->outer->call.probe->returns == GT_RETURNS_RET
               ? open->outer
               : NULL;
}

/* A dispatcher returns soon after what it ran, which is the only sign that such a range is over. */
static void end_dispatched(struct open_call *dispatcher)
{
    for (struct open_call *open = dispatcher->inner; open && open->call.probe->kind == PROBE_RANGE;
         open = open->inner)
        if (open->call.probe->may_tail_call)
            open->fate = CALL_RETURNED;
}

/* Ends the call and those that tail-called it. With CALL_RETURNED, `result` is theirs. */
static void leave(struct nesting *nesting, struct open_call *open, enum call_end end,
                  uint64_t result)
{
    if (open->call.probe->marker_kind == API_MARKER_DISPATCH && end == CALL_RETURNED)
        end_dispatched(open);
    if (open->inner)
        nesting__abandon(nesting, open->inner);
    struct open_call *outer = NULL;
    for (struct open_call *caller; open; open = caller) {
        caller = tail_caller(open);
        outer = open->outer;
        open->call.data.result = result;
        if (end == CALL_RETURNED)
            nesting__measure(nesting, open);
        nesting->audience->totals.lost_exits += end == CALL_LOST;
        nesting__close(nesting, open, end);
    }
    ranges__settle(nesting, outer);
}

bool nesting__exit(struct nesting *nesting, const struct gt_exit *exit)
{
    size_t reads_at = sizeof(*exit) + nesting->layout.slot_count * sizeof(uint64_t);
    if (exit->header.size < reads_at)
        return false;
    nesting->now = exit->header;
    nesting->now_counters = (const void *)(exit + 1);
    struct open_call *open = table__get(&nesting->open, exit->sequence, 0);
    if (!open && markers__take_result(nesting, exit->sequence, &exit->value))
        return true;
    if (!open || open->family || open->call.began_earlier) {
        debug(DEBUG_TRACE, "exit %llx has no open call", exit->sequence);
        nesting->late_exits++;
        return true;
    }
    struct call_data *data = &open->call.data;
    if (!index_reads(&exit->header, reads_at, open->call.probe->layout.exit_read_count,
                     data->exit_reads, &data->exit_read_count)) {
        data->exit_read_count = 0;
        return false;
    }
    leave(nesting, open, CALL_RETURNED, exit->value);
    return true;
}

void nesting__lose_exit(struct nesting *nesting, uint64_t sequence)
{
    struct open_call *open = table__get(&nesting->open, sequence, 0);
    nesting__forget_counters(nesting);
    if (!open)
        markers__take_result(nesting, sequence, NULL);
    else if (!open->family)
        leave(nesting, open, CALL_LOST, 0);
}

void nesting__call_left(struct nesting *nesting, uint64_t sequence)
{
    struct open_call *open = table__get(&nesting->open, sequence, 0);
    while (open && tail_caller(open))
        open = open->outer;
    nesting__forget_counters(nesting);
    if (!open || open->family)
        return;
    struct open_call *outer = open->outer;
    nesting__abandon(nesting, open);
    ranges__settle(nesting, outer);
}

void nesting__end_probe(struct nesting *nesting, const struct probe *probe)
{
    if (probe && api_function__has_role(probe->function, API_ROLE_RANGE_BEGIN))
        nesting__miss_markers(nesting);
    /* They stay open, so that the calls in them still nest, until the stack shows them gone. */
    VEC(uint64_t) innermost = {0};
    table_each (slot, &nesting->open) {
        struct open_call *open = slot->value;
        if (open->call.probe != probe)
            continue;
        ((struct gt_header *)open->entry.bytes)->flags |= GT_ENTRY_NO_EXIT;
        if (!open->inner)
            vec_push(&innermost, open->sequence);
    }
    vec_each (sequence, &innermost)
        nesting__call_left(nesting, *sequence);
    vec_free(&innermost);
}
