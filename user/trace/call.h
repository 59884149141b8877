/* One call, as outputs see it, and the probe and process that it belongs to. */
#pragma once

#include "api/plan.h"
#include "base/buffer.h"
#include "base/table.h"

#define NO_READ 0xff

/* The program's own markers are calls too. Each name has a probe of its own, whose function has no
 * roles and no result, and whose parameters are the marker's payload. */
enum probe_kind {
    PROBE_FUNCTION,
    PROBE_RANGE,       /* nests like a call, and calls nest in it */
    PROBE_ASYNC_RANGE, /* overlaps anything: it has no parent, no children and no counters */
    PROBE_MARK,        /* an instant: it leaves at once as CALL_RETURNED, with a duration of 0 */
};

/* How a slot is read. Nearly every one is a small constant, or a number that lies in one captured
 * word, and a launch has a dozen. So that is worked out once for each probe: see trace/slots.h. */
enum slot_route_kind {
    SLOT_ABSENT,
    SLOT_CONSTANT,
    SLOT_UNSIGNED,
    SLOT_SIGNED,
    SLOT_EVALUATED,
};

struct slot_route {
    uint8_t kind;
    uint8_t index;                  /* of the word, or the constant itself */
    uint8_t bits_above, spare_bits; /* in the word: above the number, and on both sides of it */
};

struct probe {
    enum probe_kind kind;
    enum api_marker_kind marker_kind;
    char *name, *symbol;
    char *file; /* the library's soname */
    const struct api_function *function;
    struct api_function *own_function; /* `function`, if it had to be made for this probe */
    struct api_layout layout;
    enum gt_returns returns;
    bool may_tail_call, is_leaf;
    bool joins_others; /* it may tail-call too, but only where its return is still seen */
    bool is_hidden;    /* its calls are followed, but no output sees them */
    bool is_support;   /* hidden from the start: it was probed only for other calls' sake */
    bool is_forbidden; /* -x names it, so it does not pause or resume the trace either */
    struct probes *owner;
    uint32_t library; /* the id of its description, or 0 */
    uint32_t origin;  /* the same for all the sites of one symbol in one file */
    /* By parameter: which read is its own, or NO_READ. */
    uint8_t entry_read_of[API_MAX_PARAMS], exit_read_of[API_MAX_PARAMS];
    struct slot_route slot_routes[API_SLOTS];
};

struct process {
    uint32_t pid;
    unsigned stream;         /* which of the merged recordings: ids are unique only within one */
    const char *host;        /* outlasts the process */
    long rank;               /* -1 if it has none */
    bool is_seen_from_start; /* the trace saw its exec */
    char name[17];           /* from the target, as is `command` */
    char *command;           /* NULL if unknown */
    struct table symbols;    /* see trace/symbols.h */
};

enum call_end {
    CALL_OPEN,
    CALL_RETURNED,
    CALL_IN_FLIGHT, /* when the trace or its process ended */
    CALL_UNWOUND,   /* left by an exception, a longjmp, an exec or its thread's exit */
    CALL_TAIL_CALL, /* left by a jump to a function that is not traced */
    CALL_NOT_PROBED,
    CALL_LOST,
};

/* As in JSON. */
const char *call_end__name(enum call_end end);

/* The captured bytes. trace/value.h decodes them. */
struct call_data {
    const uint64_t *words;
    unsigned readable_words;
    const struct gt_read_result *entry_reads[GT_MAX_ENTRY_READS], *exit_reads[GT_MAX_EXIT_READS];
    unsigned entry_read_count, exit_read_count;
    uint64_t result;
};

struct call {
    uint64_t id;               /* from 1, in order of entry; 0 if it is hidden or in a pause */
    const struct call *parent; /* the enclosing call that is not hidden, or NULL */
    unsigned depth;
    const struct call *enclosing; /* whether hidden or not */
    const struct probe *probe;
    struct process *process;
    uint32_t tid; /* of the thread that entered it */
    uint64_t return_address;
    uint64_t start_ns; /* since the trace started */
    /* It was in progress at attach: its start, its arguments and its return are unknown. */
    bool began_earlier;
    struct gt_header *stack; /* its RECORD_STACK or NULL; see call__callers */
    uint64_t nested_ns;
    uint64_t continues; /* of a range that was split: the id of its last piece; else 0 */

    /* The rest is set when it ends. */
    enum call_end end;
    /* If it returned, how long it took; if it is in flight, how long it has been. Else 0. */
    uint64_t duration_ns;
    bool failed;
    bool is_shown; /* it passes the output filters */
    bool has_counters;
    unsigned unknown_counters, scaled_counters; /* a bit for each; a scaled one was multiplexed */
    bool has_off_cpu, has_cpu_wait;
    uint64_t off_cpu_ns;
    uint64_t cpu_wait_ns; /* the part of that when it could have run; the rest, it was blocked */
    uint64_t counters[GT_MAX_COUNTERS], nested_counters[GT_MAX_COUNTERS];

    const struct work *work; /* what it means (trace/work.h), or NULL */

    struct call_data data;
};

static inline uint64_t call__self_ns(const struct call *call)
{
    return call->duration_ns > call->nested_ns ? call->duration_ns - call->nested_ns : 0;
}

static inline bool call__knows_counter(const struct call *call, unsigned counter)
{
    return call->has_counters && !(call->unknown_counters >> counter & 1);
}
