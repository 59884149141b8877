/* Opens and ends calls, and tells the observers. */
#include "trace/counters.h"
#include "trace/nesting_private.h"

#define MAX_WAITING_STACKS 4096

static void link_call(struct nesting *nesting, struct open_call *open)
{
    struct traced_process *process = process_of(open);
    table__put(&nesting->open, open->sequence, 0, open);
    if (open->thread)
        open->thread->innermost = open;
    else if (open->call.probe->kind != PROBE_ASYNC_RANGE)
        open->next_in_region =
            table__put(&process->regions, open->stack_pointer >> REGION_BITS, 0, open);
    if (open->outer) {
        open->outer->inner = open;
        return;
    }
    open->next_root = process->roots;
    open->to_root = &process->roots;
    if (process->roots)
        process->roots->to_root = &open->next_root;
    process->roots = open;
}

static struct gt_header *claim_stack(struct nesting *nesting, const struct gt_entry *entry)
{
    struct gt_header *stack = table__remove(&nesting->stacks, entry->header.tid, 0);
    if (!stack || record__number(stack, TAG_SEQUENCE, 0) == entry->sequence)
        return stack;
    free(stack);
    return NULL;
}

void nesting__take_stack(struct nesting *nesting, const struct gt_header *record)
{
    /* One whose entry was dropped stays until its thread's next. */
    if (nesting->stacks.count >= MAX_WAITING_STACKS)
        table__free(&nesting->stacks, free);
    if (record->size <= GT_MAX_RECORD_BYTES)
        free(table__put(&nesting->stacks, record->tid, 0, xmemdup(record, record->size)));
}

void nesting__open(struct nesting *nesting, struct open_call *open, uint64_t stack_pointer)
{
    const struct gt_entry *entry = entry_of(open);
    struct open_call *outer = open->outer;
    struct traced_process *process = process_of(open);
    const struct probe *probe = open->call.probe;
    bool is_tail = outer && outer->stack_pointer == stack_pointer && !open->family &&
                   probe->kind != PROBE_MARK;
    open->inner = NULL;
    open->stack_pointer = stack_pointer;
    open->tail_chain = is_tail ? outer->tail_chain + 1 : 0;
    open->nearest_range = open->family ? open : outer ? outer->nearest_range : NULL;
    open->range_depth = (outer ? outer->range_depth : 0) + (open->family != 0);
    nesting->open_ranges += open->family != 0;

    struct call *call = &open->call;
    uint64_t continues = call->id;
    memset(call, 0, offsetof(struct call, data));
    bool is_hidden = probe->is_hidden || pauses__hide(&process->pauses, entry->header.tid);
    call->id = is_hidden ? 0 : ++nesting->audience->last_id;
    call->continues = continues;
    call->parent = !outer ? NULL : outer->call.id ? &outer->call : outer->call.parent;
    call->enclosing = outer ? &outer->call : NULL;
    call->depth = call->parent ? call->parent->depth + 1 : 0;
    call->probe = probe;
    call->process = &process->process;
    call->tid = entry->header.tid;
    call->return_address = is_tail ? outer->call.return_address : entry->return_address;
    call->start_ns = nesting__time(nesting, entry->header.time_ns);
    call->began_earlier = entry->header.flags & GT_ENTRY_BEFORE_ATTACH;
    call->stack = claim_stack(nesting, entry);
    link_call(nesting, open);
    listeners__tell(nesting->audience->entering, call);
}

void nesting__measure(const struct nesting *nesting, struct open_call *open)
{
    const struct gt_header *start = &entry_of(open)->header, *end = &nesting->now;
    struct call *call = &open->call;
    call->duration_ns = end->time_ns > start->time_ns ? end->time_ns - start->time_ns : 0;
    call__count(call, &nesting->layout, nesting->counter_count, start,
                (const void *)(entry_of(open) + 1), end, nesting->now_counters);
}

static void leave_region(struct open_call *open)
{
    struct table *regions = &process_of(open)->regions;
    uint64_t region = open->stack_pointer >> REGION_BITS;
    struct open_call *first = table__get(regions, region, 0), **link = &first;
    while (*link && *link != open)
        link = &(*link)->next_in_region;
    *link = open->next_in_region;
    if (first)
        table__put(regions, region, 0, first);
    else
        table__remove(regions, region, 0);
}

void nesting__recycle(struct nesting *nesting, struct open_call *open)
{
    open->next_root = nesting->spare;
    nesting->spare = open;
}

static void unlink_call(struct nesting *nesting, struct open_call *open)
{
    table__remove(&nesting->open, open->sequence, 0);
    free(open->call.stack);
    nesting->open_ranges -= open->family != 0;
    if (open->call.probe->kind == PROBE_ASYNC_RANGE)
        table__remove(&process_of(open)->async_ranges, open->family, open->async_id);
    else if (open->thread)
        open->thread->innermost = open->outer;
    else
        leave_region(open);
    if (open->outer) {
        open->outer->inner = NULL;
    } else {
        *open->to_root = open->next_root;
        if (open->next_root)
            open->next_root->to_root = open->to_root;
    }
}

/* A hidden call's own time is its parent's. */
static void charge_outer(const struct nesting *nesting, const struct call *call, struct call *outer)
{
    bool is_whole = call->id && (call->end == CALL_RETURNED || call->end == CALL_IN_FLIGHT);
    outer->nested_ns += is_whole ? call->duration_ns : call->nested_ns;
    for (unsigned i = 0; i < nesting->counter_count; i++)
        outer->nested_counters[i] +=
            call->id && call__knows_counter(call, i) ? call->counters[i] : call->nested_counters[i];
}

static void end_call(struct nesting *nesting, struct open_call *open, enum call_end end)
{
    struct audience *audience = nesting->audience;
    struct call *call = &open->call;
    call->end = end;
    call->failed = call__has_failed(call);
    if (open->outer)
        charge_outer(nesting, call, &open->outer->call);
    call->is_shown = call->id && call_filter__passes(&audience->filter, call, call->duration_ns);
    audience->totals.calls += call->is_shown && call->probe->kind == PROBE_FUNCTION;
    audience->totals.markers += call->is_shown && call->probe->kind != PROBE_FUNCTION;
    audience->totals.filtered_calls += !call->is_shown && !call->probe->is_support;
    listeners__tell(audience->leaving, call);
    unlink_call(nesting, open);
}

void nesting__close(struct nesting *nesting, struct open_call *open, enum call_end end)
{
    end_call(nesting, open, end);
    nesting__recycle(nesting, open);
}

/* For a range, or a call whose fate is known. One that is to go on is kept, outermost first. */
static void end_piece(struct nesting *nesting, struct open_call *open)
{
    if (open->fate == CALL_OPEN || open->fate == CALL_RETURNED)
        nesting__measure(nesting, open);
    if (open->fate != CALL_OPEN) {
        nesting__close(nesting, open, open->fate);
        return;
    }
    end_call(nesting, open, CALL_RETURNED);
    open->next_root = nesting->carried;
    nesting->carried = open;
}

static struct open_call *innermost_of(struct open_call *open)
{
    while (open->inner)
        open = open->inner;
    return open;
}

void nesting__end_chain(struct nesting *nesting, struct open_call *last, enum call_end end,
                        uint64_t now_ns)
{
    bool is_unwinding = false;
    for (struct open_call *open = innermost_of(last), *outer; open; open = outer) {
        outer = open == last ? NULL : open->outer;
        const struct probe *probe = open->call.probe;
        enum call_end reason = end;
        if (end == CALL_OPEN && (open->family || open->fate != CALL_OPEN)) {
            end_piece(nesting, open);
            continue;
        }
        if ((entry_of(open)->header.flags & GT_ENTRY_NO_EXIT) && !open->family &&
            !(open->call.began_earlier && end == CALL_IN_FLIGHT))
            reason = CALL_NOT_PROBED;
        else if (end == CALL_OPEN && !is_unwinding && probe->returns == GT_RETURNS_RET &&
                 probe->may_tail_call)
            reason = CALL_TAIL_CALL;
        else if (end == CALL_OPEN)
            reason = CALL_UNWOUND;
        else if (end == CALL_IN_FLIGHT && now_ns > open->call.start_ns)
            open->call.duration_ns = now_ns - open->call.start_ns;
        is_unwinding |= reason == CALL_UNWOUND;
        nesting__close(nesting, open, reason);
    }
}

void nesting__abandon(struct nesting *nesting, struct open_call *open)
{
    nesting__end_chain(nesting, open, CALL_OPEN, 0);
}
