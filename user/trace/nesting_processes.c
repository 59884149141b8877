/* What becomes of open calls when their thread, their process or the trace ends. */
#include "trace/nesting_private.h"
#include "trace/symbols.h"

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
        nesting__end_chain(nesting, roots.items[--roots.count], end, now_ns);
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
