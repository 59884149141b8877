/* Calls that began before the probes were on, as in a job that is already hung. They are found on
 * the threads' stacks, and enter the stream as entries with no arguments and no start. */
#pragma once

#include "capture/namer.h"
#include "capture/thread_stacks.h"

/* No probe sees such a call return, so its thread's stack is looked at again from time to time. */
struct watched_call {
    pid_t pid, tid;
    uint64_t sequence;
    struct stack_frame caller;
    uint64_t confirmed_ns;   /* it was still there then */
    uint64_t slot, contents; /* the word that holds its return address, if that was found */
};

typedef VEC(struct watched_call) watched_calls;

/* Sends the entries through the namer's sink. The stacks must be from before the probes went on,
 * or they would hold calls that the probes report too. A thread whose stack leads into unknown code
 * counts as missed. */
void in_progress__report(struct thread_stacks *stacks, struct namer *namer, watched_calls *watched);
/* Tells the stream of those that have ended. */
void in_progress__sweep(watched_calls *watched, struct namer *namer, struct programs *programs);
/* Call before passing on an entry: ends the calls of its thread that cannot be shown to have been
 * there still, so that it does not nest under one that had returned. */
void in_progress__confirm(watched_calls *watched, const struct gt_header *entry,
                          struct record_sink sink);
