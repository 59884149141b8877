/* Turns what each thread pays for its probes into one delay to the job. Threads that run side by
 * side delay it by the most that one of them pays; threads that take turns, by the sum. How busy a
 * process keeps the CPUs tells which its threads do. Processes are taken to run side by side. */
#pragma once

#include <sys/types.h>

#include "abi.h"
#include "base/table.h"

struct delay {
    uint64_t earlier_ns;                  /* in the spans that are over */
    uint64_t span_start_ns, span_most_ns; /* the one that is being added up */
    struct delayed_thread {
        uint64_t paid_ns; /* in this span */
        struct delayed_process *process;
    } threads[256]; /* by thread id; the few that share a slot overstate the delay */
    struct table processes;
    uint64_t weighed_ns;
};

/* The CPU time that all of a process's threads have had, or 0 if it has gone. */
typedef uint64_t cpu_clock(pid_t pid);

/* The record says which thread paid, and when. */
void delay__add(struct delay *delay, const struct gt_header *record, uint64_t cost_ns);
/* Looks at how busy the processes have been, if that is due. */
void delay__weigh(struct delay *delay, uint64_t now_ns, cpu_clock *read_clock);
void delay__free(struct delay *delay);

static inline uint64_t delay__ns(const struct delay *delay)
{
    return delay->earlier_ns + delay->span_most_ns;
}
