/* Correlation's own view of an open call, and of the process that made it. */
#pragma once

#include "trace/blocks.h"
#include "trace/kernels.h"
#include "trace/lists.h"

struct process_work {
    struct kernels kernels;
    struct queues queues;
    struct lists lists;
    struct blocks blocks;
    struct table bindings; /* the queue of each solver handle */
};

struct open_work {
    struct work work;
    const struct call *call;
    struct process_work *process;
    uint64_t horizon; /* see struct wait_target */

    /* The nearest calls around it that are not hidden, and are of these kinds. */
    struct open_work *transfer; /* a launch, copy, fill or submit */
    struct open_work *solver, *wait;
    bool is_in_flops; /* a solver call around it has counted its arithmetic */
    bool is_in_alloc;

    bool has_untimed_parts;
    struct open_work *next_spare;
};

static inline struct open_work *open_work__of(const struct call *call)
{
    return (struct open_work *)call->work;
}

/* Work in the sense of api/role.h: when its call starts, and when it ends. */
void open_work__describe(struct open_work *open);
void open_work__perform(struct open_work *open);
/* For a call that is a wait. */
void open_work__end_wait(struct open_work *open);

/* The roles that make, name and end handles and blocks. */
void open_work__apply_lifetimes(struct open_work *open);
void process_work__free(struct process_work *process);
