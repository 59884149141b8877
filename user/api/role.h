/* What a call means, whatever its library. A function has any number of roles, which share one set
 * of slots: formulas that say where the call's kernel, queue or size is. Correlation keys on these
 * and never on a function's name.
 *
 * A call that failed has no effect, nor has one whose `when` is 0 or unknown. Below, a role's
 * required slots come first, and those in brackets may be absent. Roles and slots have the same
 * names in descriptions, in lower case; to add one, extend the enum and its table in role.c.
 *
 * "Work" is a launch, copy, fill, marker, submit, solve or collective. All work may have:
 *   queue     where it runs, or the list that records it. With neither this nor `handle` or
 *             `list`, it is done by the time that the call returns
 *   list      the graph that it is added to instead, as a node: it does not run yet
 *   signal    the event or fence that completes with it
 *   wait      the events that it waits for
 *   blocking  the call returns only once it is done, and so is all before it in an ordered queue
 */
#pragma once

#include <stddef.h>

#include "api/formula.h"

enum api_role {
    /* Work: [kernel, grid_*, block_*, grid_in_items]. */
    API_ROLE_LAUNCH,
    /* Work: [source, destination, bytes, from, to]. Where `from` or `to` is absent or UNKNOWN, look
     * the pointer up among the allocations; one that is in none is ordinary host memory. */
    API_ROLE_COPY,
    /* Work: [destination, bytes, to]. */
    API_ROLE_FILL,
    /* Work that does nothing worth naming but has its place in a queue: an event's record
     * (`signal`), a queue's wait for events (`wait`), a barrier, a map. Needs `queue`. With no
     * `wait`, its event stands for all earlier work of the queue, ordered or not. */
    API_ROLE_MARKER,
    /* Work: `list` (one, or an array) runs on `queue`. Here alone, `list` is what runs. */
    API_ROLE_SUBMIT,
    /* Work: [handle, multiplies, additions, complex, batch, blocking]. Its queue is the one bound
     * to `handle`, or else queue 0. Its integer parameters are its dimensions. `blocking` says that
     * the host time covers the work. `when` is 0 for a size query. See api_function__flops. */
    API_ROLE_SOLVE,
    /* Work: [bytes], which is the size of the buffer that `count` describes. */
    API_ROLE_COLLECTIVE,

    /* The host waits for `queue`, for the events or fences in `wait`, or for `everything` in the
     * process. [done]: 0 if it came back early, as a poll or a timeout does; absent means 1. */
    API_ROLE_SYNC,
    /* `object`, an event or fence, no longer stands for any work. */
    API_ROLE_RESET_EVENT,

    /* The answer to a question about the work of the event `object`: any of [queued, started,
     * ended], in nanoseconds or [in_ticks]. Or else `elapsed_ms` since the event `source`. */
    API_ROLE_DEVICE_TIME,
    /* The device [object], or else the thread's current one, has [name, bytes, free_bytes] and a
     * clock of [tick_rate] ticks a second that wraps after [tick_bits]. */
    API_ROLE_DESCRIBE_DEVICE,
    /* Its parameters are a struct device_report (agent/device_report.h). It is never shown. */
    API_ROLE_DEVICE_REPORT,

    /* `kernel` is called `name`, or whatever the kernel `source` is called. */
    API_ROLE_NAME_KERNEL,
    /* Later launches of `kernel` that give no block have this one: block_x [block_y, block_z]. */
    API_ROLE_SET_BLOCK,

    /* `object`, a pointer or a buffer's handle, is a new block with one reference: [bytes, memory].
     * Its `queue`, if any, only orders it. [source]: a block that it replaces, as in realloc. */
    API_ROLE_ALLOC,
    /* The blocks in `object` (one, or an array) lose a reference. It may be 0, or never seen. */
    API_ROLE_FREE,
    /* `object`, a block or any handle, gains a reference. */
    API_ROLE_RETAIN,
    /* `object`, a handle, loses a reference. With its last, its value may be used again. */
    API_ROLE_DESTROY,

    /* `queue` is new, and runs what it is given: [unordered, independent]. So does any queue whose
     * creation was not seen. */
    API_ROLE_CREATE_QUEUE,
    /* `list`, a command list or graph, is new and only records the work that it is given, whether
     * as `queue` or as `list`. [source]: it starts as a copy of that list, as an instantiated graph
     * does. */
    API_ROLE_CREATE_LIST,
    /* `list` forgets what it recorded. It may also be a queue, on which this has no effect. */
    API_ROLE_RESET_LIST,
    /* Work on `queue` is recorded from now on instead of run: [list], into an existing graph. */
    API_ROLE_BEGIN_CAPTURE,
    /* `queue` runs its work again, and what was recorded is now `list`. */
    API_ROLE_END_CAPTURE,
    /* Solver calls on `handle` use `queue` from now on. */
    API_ROLE_BIND_QUEUE,

    /* The program's own markers. These act on entry, whether or not the call goes on to fail. A
     * marker is called `name`, or what `key` was named in `table`, or else after its `kind`. It may
     * have [domain, in_channel, level, payload, number, text]. */
    API_ROLE_MARK,
    /* With `object` for an id, any thread may end the range. Without, it nests. */
    API_ROLE_RANGE_BEGIN,
    /* Ends the range with the id `object`, or else the innermost one of this library, kind and
     * domain, and of this name if it has one. */
    API_ROLE_RANGE_END,
    /* The call itself is shown as a range of a constant `kind`. */
    API_ROLE_RANGE,
    /* Once it returns, `key` in [table] is called `name`. [source]: it is a method of the class
     * that has this key in table 0. */
    API_ROLE_NAME_KEY,
    /* What the process, or [this_thread], begins from now on is not shown; or is shown again. */
    API_ROLE_PAUSE,
    API_ROLE_RESUME,
    API_ROLES,
};

#define API_ROLE_BIT(name) (1U << API_ROLE_##name)

/* A slot is a number unless it says otherwise. Handles and pointers are numbers, and 0 is none.
 * A "list" is either a number or a reference to a whole array parameter. "Text" is a reference to a
 * string parameter, to a string member of an in struct, or to an array parameter of characters. */
enum api_slot {
    API_SLOT_WHEN,
    API_SLOT_QUEUE,      /* 0 stands for API_SLOT_NULL_QUEUE */
    API_SLOT_NULL_QUEUE, /* what queue 0 stands for: an api_implicit_queue */
    API_SLOT_LIST,       /* list */
    API_SLOT_SIGNAL,
    API_SLOT_WAIT, /* list */
    API_SLOT_BLOCKING,
    API_SLOT_EVERYTHING,
    API_SLOT_DONE,
    API_SLOT_KERNEL, /* a handle, or the address of a host stub, which has the kernel's symbol */
    API_SLOT_NAME,   /* text, perhaps mangled */
    API_SLOT_GRID_X, /* an absent y or z is 1 */
    API_SLOT_GRID_Y,
    API_SLOT_GRID_Z,
    API_SLOT_BLOCK_X,
    API_SLOT_BLOCK_Y,
    API_SLOT_BLOCK_Z,
    API_SLOT_GRID_IN_ITEMS, /* the grid counts work-items, not blocks */
    API_SLOT_SOURCE,
    API_SLOT_DESTINATION,
    API_SLOT_BYTES,
    API_SLOT_FROM, /* this and the next two: an api_memory */
    API_SLOT_TO,
    API_SLOT_MEMORY,
    API_SLOT_OBJECT,      /* list */
    API_SLOT_UNORDERED,   /* its work may finish in any order */
    API_SLOT_INDEPENDENT, /* it and the legacy queue do not wait for each other */
    API_SLOT_QUEUED,
    API_SLOT_STARTED,
    API_SLOT_ENDED,
    API_SLOT_IN_TICKS,
    API_SLOT_ELAPSED_MS, /* a float */
    API_SLOT_FREE_BYTES,
    API_SLOT_TICK_RATE,
    API_SLOT_TICK_BITS,
    API_SLOT_HANDLE, /* a solver library's */
    API_SLOT_MULTIPLIES,
    API_SLOT_ADDITIONS,
    API_SLOT_COMPLEX,
    API_SLOT_BATCH,
    API_SLOT_KIND,       /* an api_marker_kind */
    API_SLOT_DOMAIN,     /* text */
    API_SLOT_IN_CHANNEL, /* an api_channel, in place of the function's */
    API_SLOT_LEVEL,      /* in place of the function's detail */
    API_SLOT_PAYLOAD,    /* a parameter; INT64_MIN is none */
    API_SLOT_NUMBER,     /* a parameter that holds the bits of a double */
    API_SLOT_TEXT,       /* text */
    API_SLOT_TABLE,
    API_SLOT_KEY,
    API_SLOT_THIS_THREAD,
    API_SLOTS,
};

/* In descriptions, without the prefix. */
enum api_marker_kind {
    API_MARKER_PLAIN,
    API_MARKER_NOTE,
    API_MARKER_NUMBER,
    API_MARKER_PHASE, /* a range of the process that lasts until its next one */
    API_MARKER_ENTRY, /* a Charm++ entry method */
    API_MARKER_SEND,
    API_MARKER_IDLE,
    API_MARKER_PACK,
    API_MARKER_UNPACK,
    /* Never shown. Its return ends the ranges directly inside it that left by a tail call. */
    API_MARKER_DISPATCH,
    API_MARKER_KINDS,
};

/* In descriptions: UNKNOWN, HOST, DEVICE, SHARED, HEAP. A HOST allocation is pinned; HEAP is not.
 */
enum api_memory {
    API_MEMORY_UNKNOWN,
    API_MEMORY_HOST,
    API_MEMORY_DEVICE,
    API_MEMORY_SHARED,
    API_MEMORY_HEAP,
};

/* Queues that nobody creates, with the values that CUDA and HIP give them.
 * In descriptions: LEGACY_QUEUE, THREAD_QUEUE. */
enum api_implicit_queue {
    API_LEGACY_QUEUE = 1, /* the process's: ordered with every queue that is not independent */
    API_THREAD_QUEUE = 2, /* each thread has its own */
};

/* A command that reproduces a call: `command`, then each option's flag and value. An enum's value
 * is its constant's `spelling`. The texts hold only characters that mean nothing to a shell. */
struct api_bench {
    const char *command; /* "./rocsolver-bench -f getrf -r d" */
    const struct api_bench_option {
        const char *flag;
        struct api_reference value; /* integral, or a float */
    } * options;
    size_t option_count;
};

struct api_function;

/* Real operations over the whole batch: a complex multiplication is six, and an addition two.
 * False where there is no formula or a dimension is unknown. It does not look at `when`. */
bool api_function__flops(const struct api_function *function, const struct api_reader *reader,
                         uint64_t *flops);

/* Whether its calls stand for markers, and so are never shown themselves. */
bool api_function__is_marker(const struct api_function *function);
/* Whether such a marker depends on what the function returns. */
bool api_function__marker_needs_result(const struct api_function *function);
/* `reader` may be NULL, for a kind that is constant. */
enum api_marker_kind api_function__marker_kind(const struct api_function *function,
                                               const struct api_reader *reader);

/* As in JSON. */
const char *api_marker_kind__name(enum api_marker_kind kind);
const char *api_role__name(enum api_role role);
const char *api_slot__name(enum api_slot slot);

enum api_slot_shape {
    API_SHAPE_NUMBER,
    API_SHAPE_LIST,
    API_SHAPE_TEXT,
    API_SHAPE_FLOAT,
};

enum api_slot_shape api_slot__shape(enum api_slot slot);
/* A slot that the role needs and the function lacks, or API_SLOTS. */
enum api_slot api_role__missing_slot(enum api_role role, const struct api_function *function);
