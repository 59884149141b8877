#include "base/diag.h"
#include "trace/counters.h"
#include "trace/nesting_private.h"
#include "trace/symbols.h"

/* User-level threads' stacks can lie side by side in one mapping, with nothing between them. There
 * a call nests only under one this close above it, which is less than any usual stack's size. */
#define NEAREST_OTHER_STACK ((uint64_t)24 * 1024)
#define REGION_BITS 15
/* Functions that keep jumping to each other would otherwise nest without end. */
#define LONGEST_TAIL_CHAIN 64
#define MAX_WAITING_STACKS 4096
#define MAX_OPEN_CALLS (1U << 18)

const struct gt_entry *nesting__entry(const struct call *call)
{
    return entry_of((const struct open_call *)call);
}

struct process *nesting__process(struct nesting *nesting, uint32_t pid)
{
    struct traced_process *traced = table__get(&nesting->processes, pid, 0);
    if (!traced) {
        traced = xcalloc(1, sizeof(*traced));
        traced->process = (struct process){
            .pid = pid, .stream = nesting->stream, .host = nesting->host, .rank = -1};
        table__put(&nesting->processes, pid, 0, traced);
    }
    return &traced->process;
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

static void leave_region(struct open_call *open)
{
    struct table *regions = &process_of(open)->regions;
    uint64_t region = open->stack_pointer >> REGION_BITS;
    struct open_call *first = table__get(regions, region, 0), **link = &first;
    while (*link != open)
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
    vec_each (each, &audience->observers)
        if ((*each)->ops->leave && (call->id || (*each)->ops->sees_hidden))
            (*each)->ops->leave(*each, call);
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

/* Ends the call and those inside it. With CALL_OPEN for `end`, each one's likeliest reason. */
static void end_chain(struct nesting *nesting, struct open_call *last, enum call_end end,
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
    end_chain(nesting, open, CALL_OPEN, 0);
}

/* For an entry at the open call's own stack pointer: either it jumped here, or it is gone. */
static bool is_tail_callee(const struct open_call *open, const struct gt_entry *entry,
                           const struct probe *probe)
{
    while (open && open->family)
        open = open->outer;
    if (!open)
        return false;
    if (entry->header.flags & GT_ENTRY_CHAINED)
        return true;
    const struct probe *caller = open->call.probe;
    return caller->returns == GT_RETURNS_RET && (caller->may_tail_call || caller->joins_others) &&
           caller != probe && open->call.return_address == entry->return_address &&
           open->tail_chain < LONGEST_TAIL_CHAIN;
}

static struct open_call *nearest_on_other_stack(const struct traced_process *process,
                                                const struct gt_entry *entry)
{
    uint64_t reach =
        entry->stack_above < NEAREST_OTHER_STACK ? entry->stack_above : NEAREST_OTHER_STACK;
    uint64_t region = entry->stack_pointer >> REGION_BITS;
    struct open_call *nearest = NULL;
    for (uint64_t step = 0; step < 2 && !nearest; step++) {
        /* Newest first, so of a tail chain it finds the last. */
        for (struct open_call *open = table__get(&process->regions, region + step, 0); open;
             open = open->next_in_region)
            if (open->stack_pointer - entry->stack_pointer <= reach &&
                (!nearest || open->stack_pointer < nearest->stack_pointer))
                nearest = open;
    }
    return nearest;
}

/* A BLAS routine such as dcopy_ jumps to a kernel and returns unseen. Its return address can lie
 * untouched inside a later call's larger frame, and would make it seem to enclose that call. */
static bool has_jumped_to_kernel(const struct open_call *open)
{
    const struct probe *probe = open->call.probe;
    return probe->returns == GT_RETURNS_RET && probe->may_tail_call && probe->is_leaf &&
           api_function__has_role(probe->function, API_ROLE_SOLVE);
}

/* The call that encloses the entry, after ending those that it shows to have been left. */
static struct open_call *find_outer(struct nesting *nesting, struct open_call *outer,
                                    const struct gt_entry *entry, const struct probe *probe)
{
    uint64_t left_up_to = entry->stack_pointer;
    if (!(entry->header.flags & GT_ENTRY_OTHER_STACK))
        left_up_to += entry->stack_above;
    struct open_call *left = outer ? outer->inner : NULL;
    for (; outer && (outer->stack_pointer <= left_up_to || has_jumped_to_kernel(outer));
         outer = outer->outer) {
        if (outer->stack_pointer == entry->stack_pointer && left_up_to == entry->stack_pointer &&
            is_tail_callee(outer, entry, probe))
            break;
        left = outer;
    }
    if (!left)
        return outer;
    nesting__abandon(nesting, left);
    return ranges__settle(nesting, outer);
}

static struct thread *thread_for(struct traced_process *process, uint32_t tid)
{
    struct thread *thread = table__get(&process->threads, tid, 0);
    if (!thread) {
        thread = xcalloc(1, sizeof(*thread));
        table__put(&process->threads, tid, 0, thread);
    }
    return thread;
}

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

void nesting__take_stack(struct nesting *nesting, const struct gt_header *record)
{
    /* One whose entry was dropped stays until its thread's next. */
    if (nesting->stacks.count >= MAX_WAITING_STACKS)
        table__free(&nesting->stacks, free);
    if (record->size <= GT_MAX_RECORD_BYTES)
        free(table__put(&nesting->stacks, record->tid, 0, xmemdup(record, record->size)));
}

static struct gt_header *claim_stack(struct nesting *nesting, const struct gt_entry *entry)
{
    struct gt_header *stack = table__remove(&nesting->stacks, entry->header.tid, 0);
    if (!stack || record__number(stack, TAG_SEQUENCE, 0) == entry->sequence)
        return stack;
    free(stack);
    return NULL;
}

void nesting__locate(struct nesting *nesting, struct open_call *open)
{
    const struct gt_entry *entry = entry_of(open);
    struct traced_process *process = process_of(open);
    open->thread =
        entry->header.flags & GT_ENTRY_OTHER_STACK ? NULL : thread_for(process, entry->header.tid);
    open->outer = find_outer(
        nesting, open->thread ? open->thread->innermost : nearest_on_other_stack(process, entry),
        entry, open->call.probe);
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
    vec_each (each, &nesting->audience->observers)
        if ((*each)->ops->enter && (call->id || (*each)->ops->sees_hidden))
            (*each)->ops->enter(*each, call);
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

void nesting__measure(const struct nesting *nesting, struct open_call *open)
{
    const struct gt_header *start = &entry_of(open)->header, *end = &nesting->now;
    struct call *call = &open->call;
    call->duration_ns = end->time_ns > start->time_ns ? end->time_ns - start->time_ns : 0;
    call__count(call, &nesting->layout, nesting->counter_count, start,
                (const void *)(entry_of(open) + 1), end, nesting->now_counters);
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

const struct call *nesting__innermost(const struct nesting *nesting, uint32_t pid, uint32_t tid)
{
    const struct traced_process *process = table__get(&nesting->processes, pid, 0);
    const struct thread *thread = process ? table__get(&process->threads, tid, 0) : NULL;
    const struct call *call = thread && thread->innermost ? &thread->innermost->call : NULL;
    return call && !call->id ? call->parent : call;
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

void nesting__end_thread(struct nesting *nesting, uint32_t pid, uint32_t tid)
{
    struct traced_process *process = table__get(&nesting->processes, pid, 0);
    if (!process)
        return;
    free(table__remove(&process->pauses.threads, tid, 0));
    struct thread *thread = table__remove(&process->threads, tid, 0);
    struct open_call *root = thread ? thread->innermost : NULL;
    nesting__forget_counters(nesting);
    if (root)
        ranges__doom(root, CALL_UNWOUND);
    while (root && root->outer)
        root = root->outer;
    if (root)
        nesting__abandon(nesting, root);
    free(thread);
}

void nesting__end_process(struct nesting *nesting, uint32_t pid, enum call_end end, uint64_t now_ns)
{
    struct traced_process *process = table__remove(&nesting->processes, pid, 0);
    if (!process)
        return;
    VEC(struct open_call *) roots = {0};
    for (struct open_call *root = process->roots; root; root = root->next_root)
        vec_push(&roots, root);
    while (roots.count)
        end_chain(nesting, roots.items[--roots.count], end, now_ns);
    vec_free(&roots);
    audience__tell(nesting->audience, process_end, &process->process);
    table__free(&process->threads, free);
    table__free(&process->regions, NULL);
    table__free(&process->async_ranges, NULL);
    table__free(&process->pauses.threads, free);
    markers__forget_names(nesting, process);
    process__free_symbols(&process->process);
    free(process->process.command);
    free(process);
}

static int compare_pids(const void *a, const void *b)
{
    return COMPARE(*(const uint32_t *)a, *(const uint32_t *)b);
}

void nesting__finish(struct nesting *nesting, uint64_t now_ns)
{
    VEC(uint32_t) pids = {0};
    table_each (slot, &nesting->processes)
        vec_push(&pids, (uint32_t)slot->a);
    vec_sort(&pids, compare_pids);
    vec_each (pid, &pids)
        nesting__end_process(nesting, *pid, CALL_IN_FLIGHT, now_ns);
    vec_free(&pids);
    table__free(&nesting->processes, NULL);
    table__free(&nesting->open, NULL);
    table__free(&nesting->stacks, free);
    ranges__tell_shortfalls(nesting, now_ns);
    table_each (slot, &nesting->awaited)
        nesting__recycle(nesting, slot->value);
    table__free(&nesting->awaited, NULL);
    buffer__free(&nesting->marker_name);
    for (struct open_call *open; (open = nesting->spare);) {
        nesting->spare = open->next_root;
        buffer__free(&open->entry);
        buffer__free(&open->payload);
        free(open);
    }
}
