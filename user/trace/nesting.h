/* Pairs entries with exits by sequence number, nests calls by stack pointer, and ends those that
 * were left without a return. */
#pragma once

#include "base/table.h"
#include "trace/audience.h"

struct nesting {
    struct audience *audience;
    unsigned counter_count;
    struct counter_layout layout; /* its recipes are in the order that outputs show */
    struct table stacks;          /* by thread: the callers of the entry that comes next */
    unsigned argument_registers;
    uint64_t origin_ns;
    uint64_t offset_ns; /* of the origin, among merged recordings */
    unsigned stream;
    const char *host;
    uint64_t late_exits; /* of calls that had been taken for unwound */

    struct table processes; /* by pid */
    struct table open;      /* each a struct call, by sequence number */
    struct open_call *spare;

    /* The record that is being taken, or the last one. Its counters may be NULL. */
    struct gt_header now;
    const uint64_t *now_counters;
    struct open_call *carried; /* the ranges that it has split, outermost first */
    struct table awaited;      /* markers that need their function's result, by sequence number */
    struct buffer marker_name;
    size_t open_ranges, key_name_count;
    uint64_t unmatched_ends, dropped_ranges;
};

static inline uint64_t nesting__time(const struct nesting *nesting, uint64_t monotonic_ns)
{
    return nesting->offset_ns +
           (monotonic_ns > nesting->origin_ns ? monotonic_ns - nesting->origin_ns : 0);
}

/* Made on first use. */
struct process *nesting__process(struct nesting *nesting, uint32_t pid);

typedef VEC(const struct call *) call_list;

/* Adds the open calls of all the audience's streams, but for the hidden ones, in no order. */
void nesting__list_open(const struct audience *audience, call_list *calls);

/* The record that an open call began with. */
const struct gt_entry *nesting__entry(const struct call *call);

/* These two return false for a record that is malformed or over a limit. */
bool nesting__enter(struct nesting *nesting, const struct gt_entry *entry,
                    const struct probe *probe);
bool nesting__exit(struct nesting *nesting, const struct gt_exit *exit);
void nesting__lose_exit(struct nesting *nesting, uint64_t sequence);
/* Some of the thread's entries were dropped. */
void nesting__lose_calls(struct nesting *nesting, uint32_t pid, uint32_t tid);
/* Markers go unseen from now on, so no open range will be seen to end. */
void nesting__miss_markers(struct nesting *nesting);
void nesting__fork(struct nesting *nesting, uint32_t parent_pid, const struct gt_header *fork);
void nesting__call_left(struct nesting *nesting, uint64_t sequence);
/* Keeps a RECORD_STACK for the entry that follows it. */
void nesting__take_stack(struct nesting *nesting, const struct gt_header *record);
/* The innermost call or range that outputs know of on the thread's own stack, or NULL. */
const struct call *nesting__innermost(const struct nesting *nesting, uint32_t pid, uint32_t tid);
/* Ends the probe's open calls, whose returns will not be seen. */
void nesting__end_probe(struct nesting *nesting, const struct probe *probe);
void nesting__end_thread(struct nesting *nesting, uint32_t pid, uint32_t tid);
/* Its open calls end as `end`. */
void nesting__end_process(struct nesting *nesting, uint32_t pid, enum call_end end,
                          uint64_t now_ns);
/* Ends every process, with its open calls in flight. */
void nesting__finish(struct nesting *nesting, uint64_t now_ns);
