/* What a call means: the kernel that it launched, the work that it waited for, the memory that it
 * took. Correlation sets call->work at entry for every function that has a role, and it stays valid
 * until the outputs' `leave` returns. What depends on the result is filled in by then. */
#pragma once

#include "trace/call.h"
#include "trace/device_state.h"

enum work_kind {
    WORK_NONE,
    WORK_LAUNCH,
    WORK_COPY,
    WORK_FILL,
    WORK_SUBMIT, /* of command lists or a graph */
    WORK_COLLECTIVE,
    WORK_SOLVE,
    WORK_MARKER,
    WORK_WAIT,
    WORK_ALLOC,
    WORK_FREE,
};

/* One for each name, whatever the process. It lasts until the audience is freed. */
struct kernel {
    bool is_named;
    char name[]; /* demangled, or "unnamed#3"; from the target */
};

enum memory_kind {
    MEMORY_UNKNOWN,
    MEMORY_HOST, /* in no allocation that a runtime made */
    MEMORY_PINNED,
    MEMORY_DEVICE,
    MEMORY_SHARED,
    MEMORY_KINDS,
};

/* As in JSON. */
const char *memory_kind__name(enum memory_kind kind);

/* One launch, copy, fill, submit, collective or solve, which outlives its call. The layers of one
 * launch share the outermost call's. To keep one past `leave`, hold it. */
struct operation {
    enum work_kind kind;
    uint64_t id, start_ns; /* of the call that asked for it */
    uint32_t tid;
    const struct probe *probe;
    uint64_t submit_id;       /* if it ran from a list or graph: the call that ran that */
    struct operation *solver; /* the innermost solver call around it, or NULL */
    bool is_recorded;         /* into a list or graph; each run of that makes a copy of this */
    bool is_done;             /* a wait has covered it */

    const struct kernel *kernel; /* a launch's, never NULL */
    bool has_bytes;
    uint64_t bytes;
    enum memory_kind from, to;

    bool has_flops;
    uint64_t flops;
    uint64_t shape;        /* equal for solver calls with equal sizes */
    bool has_parts;        /* the work inside this solver call or submit was seen */
    bool is_queue_assumed; /* nothing showed which queue this solver call uses */

    struct device_state device;

    unsigned references;
    uint64_t seen_in; /* the last search that listed it */
};

struct operation *operation__hold(struct operation *operation);
void operation__release(struct operation *operation);

struct operation_list {
    VEC(struct operation *) held; /* oldest first */
    uint64_t forgotten;           /* older ones, which a bound left out */
    bool is_partial;              /* there may be others, such as those recorded before the trace */
};

/* Holds the operation. */
void operation_list__add(struct operation_list *list, struct operation *operation);
void operation_list__clear(struct operation_list *list);
void operation_list__free(struct operation_list *list);

/* The blocks of one kind that a process allocated at one place. It lasts as long as the process. */
struct memory_account {
    enum memory_kind kind;
    char *site; /* "grow (pool.c:41)", or the allocating function; from the target */
    uint64_t live_bytes, live_blocks;
};

/* A pointer, and the block that it points into. */
struct place {
    bool is_known;
    uint64_t address;
    enum memory_kind kind;
    uint64_t block; /* from 1 in each process; 0 for none */
    uint64_t offset;
};

struct memory_change {
    const struct memory_account *account;
    uint64_t bytes;
    bool is_freed;
};

struct work {
    enum work_kind kind;
    /* It did not fail and was no size query. A call whose return was not seen is taken to have. */
    bool has_effect;
    /* It has its effect now, and no call around it stands for the same thing. Add up only these. */
    bool is_counted;
    struct operation *operation; /* NULL in a hidden call, and for the kinds from WORK_MARKER on */
    bool is_inner;               /* a lower layer of the call around it */

    bool has_queue;
    uint64_t queue; /* a handle, API_LEGACY_QUEUE or API_THREAD_QUEUE */

    const struct kernel *kernel; /* a launch's, never NULL */
    bool has_grid, has_block, is_grid_in_items;
    uint64_t grid[3], block[3];

    bool has_bytes;
    uint64_t bytes;
    struct place source, destination; /* an allocated or freed block is the destination */

    uint64_t dimensions; /* of a solver call; bit N: parameter N is one of its sizes */
    bool has_flops;
    uint64_t flops;
    uint64_t nested_flops;  /* of the solver calls in it, if it has no count of its own */
    uint64_t nested_solves; /* how many were probed in it, at any depth */
    bool is_timed;          /* its duration covers its arithmetic */

    struct operation_list submitted; /* what a submit ran for the first time or again */

    bool is_wait;       /* a sync, or work that blocks */
    bool is_outer_wait; /* and no call around it is one: add up only these */
    bool awaits_all;    /* every queue */
    /* What had not been waited for before. If it failed or never returned, what it was after. */
    struct operation_list waited;

    VEC(struct memory_change) changes;        /* the blocks that it allocated or freed */
    const uint64_t *live_bytes, *live_blocks; /* the process's, by memory_kind, after this call */
};

/* For a wait that is still open: adds what it is waiting for to `list`. */
void work__find_awaited(const struct call *call, struct operation_list *list);
/* The operation that `event` stands for in the process of `call`, which must have `work`. */
struct operation *work__event_operation(const struct call *call, uint64_t event);
