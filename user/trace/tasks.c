#include "trace/tasks.h"

#define MAX_COMMAND_BYTES 1024

void tasks__describe(struct nesting *nesting, const struct gt_header *record)
{
    struct process *process = nesting__process(nesting, record->pid);
    process->rank = (long)record__number(record, TAG_RANK, (uint64_t)-1);
    free(process->command);
    process->command = xstrndup(record__text(record, TAG_COMMAND), MAX_COMMAND_BYTES);
}

/* The loader's word on a process can overtake BPF's, so what is already known of it stays. */
static void inherit(struct process *process, long rank, const char *command)
{
    if (process->command)
        return;
    process->rank = rank;
    process->command = command ? xstrdup(command) : NULL;
}

static void take_exec(struct nesting *nesting, uint32_t pid, uint64_t now_ns)
{
    struct process *old = nesting__process(nesting, pid);
    long rank = old->rank;
    char *command = old->command ? xstrdup(old->command) : NULL;
    nesting__end_process(nesting, pid, CALL_UNWOUND, now_ns);
    inherit(nesting__process(nesting, pid), rank, command);
    nesting__process(nesting, pid)->is_seen_from_start = true;
    free(command);
}

void tasks__take(struct nesting *nesting, const struct gt_task *task, uint64_t now_ns)
{
    uint32_t pid = task->header.pid;
    /* A first call means that any open calls were an earlier thread's, unless they are from before
     * the attach. */
    const struct call *open = nesting__innermost(nesting, pid, task->header.tid);
    if (task->event == GT_TASK_THREAD_EXIT ||
        (task->event == GT_TASK_FIRST_CALL && !(open && open->began_earlier)))
        nesting__end_thread(nesting, pid, task->header.tid);
    if (task->event == GT_TASK_FIRST_CALL)
        memcpy(nesting__process(nesting, pid)->name, task->name, sizeof(task->name));
    if (task->event == GT_TASK_FORK) {
        const struct process *parent = table__get(&nesting->processes, task->parent, 0);
        if (parent)
            inherit(nesting__process(nesting, pid), parent->rank, parent->command);
        nesting__fork(nesting, task->parent, &task->header);
    }
    if (task->event == GT_TASK_EXEC)
        take_exec(nesting, pid, now_ns);
    if (task->event == GT_TASK_PROCESS_EXIT)
        nesting__end_process(nesting, pid, CALL_IN_FLIGHT, now_ns);
}
