#include "trace/pauses.h"

#include "base/units.h"
#include "trace/nesting_private.h"
#include "trace/slots.h"

#define MAX_PAUSED_THREADS 4096

static struct pauses *pauses_of(struct process *process)
{
    return &((struct traced_process *)process)->pauses;
}

/* Here and below, a `tid` of 0 stands for the whole process. */
static char *subject(const struct process *process, uint32_t tid)
{
    return tid ? xasprintf("thread %u", tid) : xasprintf("pid %u", process->pid);
}

static void start_pause(struct nesting *nesting, struct process *process, uint32_t tid,
                        const char *cause)
{
    struct pauses *pauses = pauses_of(process);
    if (tid ? table__get(&pauses->threads, tid, 0) || pauses->threads.count == MAX_PAUSED_THREADS
            : pauses->whole.is_on)
        return;
    struct pause pause = {true, nesting__time(nesting, nesting->now.time_ns), 0};
    if (tid)
        table__put(&pauses->threads, tid, 0, xmemdup(&pause, sizeof(pause)));
    else
        pauses->whole = pause;
    char *who = subject(process, tid);
    nesting__note(nesting, "paused", process->pid, pause.since_ns, "%s paused its trace (%.100s)",
                  who, cause);
    free(who);
}

static void end_pause(struct nesting *nesting, struct process *process, uint32_t tid,
                      const char *cause)
{
    struct pauses *pauses = pauses_of(process);
    struct pause *pause = tid ? table__remove(&pauses->threads, tid, 0) : &pauses->whole;
    if (!pause || !pause->is_on)
        return;
    uint64_t now_ns = nesting__time(nesting, nesting->now.time_ns);
    uint64_t paused_ns = now_ns > pause->since_ns ? now_ns - pause->since_ns : 0;
    char *who = subject(process, tid);
    nesting__note(nesting, "resumed", process->pid, now_ns,
                  "%s resumed its trace (%.100s) after %s, with %s call%s or marker%s hidden", who,
                  cause, units__time(paused_ns).text, units__grouped(pause->hidden).text,
                  plural(pause->hidden), plural(pause->hidden));
    free(who);
    pause->is_on = false;
    if (tid)
        free(pause);
}

void pauses__take(struct nesting *nesting, const struct call *call, uint32_t tid)
{
    struct table *threads = &pauses_of(call->process)->threads;
    if (call->probe->is_forbidden || !call__slot_holds(call, API_SLOT_WHEN, true))
        return;
    if (!call__slot_holds(call, API_SLOT_THIS_THREAD, false))
        tid = 0;
    if (call__has_role(call, API_ROLE_PAUSE)) {
        start_pause(nesting, call->process, tid, call->probe->name);
        return;
    }
    end_pause(nesting, call->process, tid, call->probe->name);
    while (!tid && threads->count)
        end_pause(nesting, call->process, (uint32_t)table__next(threads, NULL)->a,
                  call->probe->name);
}

void pauses__take_loss(struct nesting *nesting, struct process *process, uint32_t tid)
{
    static const char cause[] = "as far as is known, since records were lost";
    end_pause(nesting, process, tid, cause);
    end_pause(nesting, process, 0, cause);
}

bool pauses__hide(struct pauses *pauses, uint32_t tid)
{
    struct pause *pause = pauses->whole.is_on     ? &pauses->whole
                          : pauses->threads.count ? table__get(&pauses->threads, tid, 0)
                                                  : NULL;
    if (pause)
        pause->hidden++;
    return pause;
}

void nesting__fork(struct nesting *nesting, uint32_t parent_pid, const struct gt_header *fork)
{
    struct process *parent = table__get(&nesting->processes, parent_pid, 0);
    if (!parent || !pauses_of(parent)->whole.is_on)
        return;
    nesting->now.time_ns = fork->time_ns;
    start_pause(nesting, nesting__process(nesting, fork->pid), 0, "as its parent had");
}
