/* Finds the call that encloses an entry, by stack pointer. */
#include "trace/nesting_private.h"

/* User-level threads' stacks can lie side by side in one mapping, with nothing between them. There
 * a call nests only under one this close above it, which is less than any usual stack's size. */
#define NEAREST_OTHER_STACK ((uint64_t)24 * 1024)
/* Functions that keep jumping to each other would otherwise nest without end. */
#define LONGEST_TAIL_CHAIN 64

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

const struct call *nesting__innermost(const struct nesting *nesting, uint32_t pid, uint32_t tid)
{
    const struct traced_process *process = table__get(&nesting->processes, pid, 0);
    const struct thread *thread = process ? table__get(&process->threads, tid, 0) : NULL;
    const struct call *call = thread && thread->innermost ? &thread->innermost->call : NULL;
    return call && !call->id ? call->parent : call;
}
