/* What the nesting files share with each other, and with ranges.c, markers.c and pauses.c. */
#pragma once

#include "trace/nesting.h"
#include "trace/pauses.h"
#include "trace/value.h"

#define REGION_BITS 15

struct thread {
    struct open_call *innermost; /* on its own stack */
};

struct traced_process {
    struct process process;
    struct table threads; /* by tid */
    struct table regions; /* the open calls on other stacks, by region of the stack pointer */
    struct open_call *roots;
    struct table async_ranges; /* by family and id */
    struct table key_names;    /* by family of tables and key */
    struct pauses pauses;
};

/* The open calls on one stack form a chain from its root to its innermost. A range begins and ends
 * at unrelated depths, so it takes the stack pointer of the call around it. An async range is a
 * chain by itself, on no stack. */
struct open_call {
    struct call call;
    uint64_t sequence, stack_pointer;
    struct open_call *outer, *inner;
    struct thread *thread; /* NULL on another stack */
    struct open_call *next_in_region;
    struct open_call *next_root, **to_root; /* `next_root` also links spare and carried ones */
    unsigned tail_chain;
    struct buffer entry;

    enum call_end fate;              /* how it ends once nothing is open inside it, if known */
    struct open_call *nearest_range; /* itself, or the innermost one around it */
    uint64_t family;                 /* only for a range that a marker began: which ends are its */
    uint64_t async_id;
    unsigned range_depth;
    uint64_t excess; /* ranges inside it that were too deep to keep, and have yet to end */
    struct buffer payload;
};

static inline const struct gt_entry *entry_of(const struct open_call *open)
{
    return (const void *)open->entry.bytes;
}

static inline struct traced_process *process_of(const struct open_call *open)
{
    return (struct traced_process *)open->call.process;
}

#define nesting__note(nesting, note_kind, note_pid, note_time_ns, ...) \
    audience__note((nesting)->audience,                                \
                   &(struct trace_note){.kind = (note_kind),           \
                                        .pid = (note_pid),             \
                                        .time_ns = (note_time_ns),     \
                                        .host = (nesting)->host,       \
                                        .stream = (nesting)->stream},  \
                   __VA_ARGS__)

/* ---- nesting.c, nesting_place.c and nesting_calls.c ---- */

/* Finds its place: sets `thread` and `outer`, and ends the calls that it shows to be gone. */
void nesting__locate(struct nesting *nesting, struct open_call *open);
/* Starts it at `stack_pointer`, in that place, and tells the observers. */
void nesting__open(struct nesting *nesting, struct open_call *open, uint64_t stack_pointer);
/* For a call with no open call inside it. */
void nesting__close(struct nesting *nesting, struct open_call *open, enum call_end end);
/* Sets its duration and counters, up to the current record. */
void nesting__measure(const struct nesting *nesting, struct open_call *open);
/* Ends it and the calls inside it. Ranges among them that the program has not ended are carried. */
void nesting__abandon(struct nesting *nesting, struct open_call *open);
/* The same, as `end`. With CALL_OPEN for that, each one's likeliest reason. */
void nesting__end_chain(struct nesting *nesting, struct open_call *last, enum call_end end,
                        uint64_t now_ns);
/* For what happens between records. */
void nesting__forget_counters(struct nesting *nesting);
void nesting__recycle(struct nesting *nesting, struct open_call *open);

/* ---- ranges.c. Those that take `open` keep it or recycle it. ---- */

void ranges__begin(struct nesting *nesting, struct open_call *open, uint64_t family);
/* `name` may be NULL. */
void ranges__end(struct nesting *nesting, struct open_call *open, uint64_t family,
                 const char *name);
void ranges__begin_async(struct nesting *nesting, struct open_call *open, uint64_t family,
                         uint64_t id);
/* False if none is open. */
bool ranges__end_async(struct nesting *nesting, struct traced_process *process, uint64_t family,
                       uint64_t id, enum call_end end);
/* After calls inside `innermost` have ended: ends the ranges that waited for that, and goes on with
 * the carried ones. Returns what is innermost then. Either may be NULL. */
struct open_call *ranges__settle(struct nesting *nesting, struct open_call *innermost);
/* Every range from `innermost` outwards is to end so. */
void ranges__doom(struct open_call *innermost, enum call_end fate);
void ranges__tell_shortfalls(struct nesting *nesting, uint64_t now_ns);

/* ---- markers.c ---- */

/* For an entry of a marker function. */
void markers__take(struct nesting *nesting, struct open_call *open);
/* False if no marker is waiting for that return. `result` is NULL if it was lost. */
bool markers__take_result(struct nesting *nesting, uint64_t sequence, const __u64 *result);
void markers__forget_names(struct nesting *nesting, struct traced_process *process);
