/* A copy of each thread's registers and stack, taken without stopping it: from /proc for one that
 * is blocked, and by one perf sample for one that is running. */
#pragma once

#include "capture/programs.h"

struct thread_stack {
    pid_t pid, tid;
    struct gt_registers registers;
    bool has_all_registers; /* else only the pc and the stack pointer */
    struct gt_replaced_return replaced[GT_MAX_REPLACED_RETURNS];
    struct buffer bytes; /* from the stack pointer up */
};

struct thread_stacks {
    VEC(struct thread_stack) stacks;
    size_t missed; /* threads that could be caught neither way */
};

void thread_stacks__take(struct thread_stacks *stacks, struct programs *programs,
                         const pid_list *pids);
/* Takes those in `threads` again, in less time. */
void thread_stacks__retake(struct thread_stacks *stacks, struct programs *programs,
                           const struct thread_stacks *threads);
void thread_stacks__free(struct thread_stacks *stacks);
