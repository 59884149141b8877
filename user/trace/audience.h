/* What a trace tells its outputs, and the filters that decide which calls they show. */
#pragma once

#include "trace/symbols.h"
#include "trace/trace_info.h"

struct trace_note {
    const char *kind, *text;
    uint32_t pid; /* 0 if it is about none */
    uint64_t time_ns, duration_ns;
    const char *host; /* NULL if it is about none */
    unsigned stream;
};

struct trace_loss {
    uint32_t pid, tid; /* 0 if unknown */
    uint64_t time_ns, calls;
    const char *host;
    unsigned stream;
};

struct trace_sample {
    const struct process *process;
    uint32_t tid;
    uint64_t time_ns, address;
    bool is_in_kernel;           /* then `address` is where the thread entered it */
    const struct symbol *symbol; /* NULL if the address is in no file */
    const struct call *call;     /* the innermost in progress, or NULL */
};

struct trace_totals {
    uint64_t calls; /* that were shown */
    uint64_t markers;
    uint64_t filtered_calls;
    uint64_t lost_calls, lost_exits;
    uint64_t duration_ns;
    bool is_truncated;
    bool has_budget_gaps; /* --budget took probes off, so some calls were not even counted */
    /* The slowdown that the probes are estimated to have caused, in the stream that had most. */
    bool has_overhead;
    double overhead;
    uint64_t delay_ns;
    char costliest[256]; /* the functions that it went to */
};

struct device_news; /* trace/device.h */

/* Embedded first in each output. Any function but `free` may be NULL. */
struct observer {
    const struct observer_ops {
        void (*start)(struct observer *, const struct trace_info *);
        /* The call stays valid until `leave` returns. Children leave before their parents. */
        void (*enter)(struct observer *, const struct call *);
        /* Also for a call that is not shown. */
        void (*leave)(struct observer *, const struct call *);
        void (*process_end)(struct observer *, const struct process *);
        void (*device)(struct observer *, const struct device_news *);
        void (*note)(struct observer *, const struct trace_note *);
        void (*loss)(struct observer *, const struct trace_loss *);
        void (*sample)(struct observer *, const struct trace_sample *);
        /* About ten times a second of the trace's time, while anything is happening. */
        void (*tick)(struct observer *, uint64_t now_ns);
        void (*finish)(struct observer *, const struct trace_totals *);
        void (*free)(struct observer *);
        bool sees_hidden; /* it is told of the calls to hidden probes too */
    } * ops;
};

struct call_filter {
    unsigned depth; /* how many levels; 0 for all */
    bool errors_only;
    uint64_t min_duration_ns;
    uint64_t since_ns, until_ns; /* a call must overlap this; 0 for no end */
    VEC(long) pids, ranks;       /* empty for all */
};

/* `duration_ns` is passed apart so that a call that is still open can be judged too. */
bool call_filter__passes(const struct call_filter *filter, const struct call *call,
                         uint64_t duration_ns);

/* An observer's `enter` or `leave`. */
struct listener {
    void (*hear)(struct observer *, const struct call *);
    struct observer *observer;
};

typedef VEC(struct listener) listener_list;

struct audience {
    VEC(struct observer *) observers;
    /* Only those that want to hear, in the same order: of hidden calls [0], and of others [1]. */
    listener_list entering[2], leaving[2];
    struct call_filter filter;
    uint64_t last_id;
    struct trace_totals totals;    /* so far */
    const struct trace_info *info; /* NULL until it has started */
    struct table open;             /* the struct nesting of each stream that has not ended */
    uint64_t next_tick_ns;
    /* Rings before anything at or past its time is told, and may change the observers. */
    struct alarm {
        uint64_t due_ns;
        void (*ring)(void *context, uint64_t now_ns);
        void *context;
    } alarm;
};

#define audience__tell(audience, event, argument)       \
    do {                                                \
        vec_each (each_, &(audience)->observers)        \
            if ((*each_)->ops->event)                   \
                (*each_)->ops->event(*each_, argument); \
    } while (0)

static inline void listeners__tell(const listener_list lists[2], const struct call *call)
{
    const listener_list *list = &lists[call->id != 0];
    const struct listener *listeners = list->items;
    for (size_t i = 0, count = list->count; i < count; i++)
        listeners[i].hear(listeners[i].observer, call);
}

void audience__start(struct audience *audience, const struct trace_info *info);
/* Call after changing the observers of an audience that has started. */
void audience__list_listeners(struct audience *audience);
/* The trace's time has reached `now_ns`. */
void audience__advance(struct audience *audience, uint64_t now_ns);
/* Tells the note, with this for its text. */
void audience__note(struct audience *audience, const struct trace_note *note, const char *format,
                    ...) PRINTF_LIKE(3);
/* Frees the observers too. */
void audience__free(struct audience *audience);
