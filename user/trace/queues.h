/* The work in a process's queues that no wait has covered yet, and the events that stand for it. */
#pragma once

#include "trace/bounds.h"
#include "trace/slots.h"
#include "trace/work.h"

struct queue {
    bool is_unordered;
    bool is_stream;      /* of a runtime that has a legacy queue */
    bool follows_legacy; /* it and the legacy queue wait for each other */
    bool is_abandoned;   /* its handle is gone, but its work is still pending */
    uint64_t references; /* the program's */
    uint64_t capture;    /* the capture that it records into (trace/lists.h), or 0 */

    struct pending *oldest, *newest;
    size_t length;
    uint64_t forgotten; /* operations from before `oldest` */
    size_t busy_index;
    uint64_t searched_in;
    struct pending *unsearched;
};

struct queues {
    struct bounds *bounds;
    struct table by_handle, events;
    VEC(struct queue *) busy; /* those with pending work */
    uint64_t next_sequence, searches;
    VEC(struct pending *) found;
};

/* What a wait is for. Work from `horizon` on came after the wait began. */
struct wait_target {
    struct queue *queue;
    const struct handle_list *events;
    bool everything, streams;
    uint64_t horizon;
};

struct queue_entry {
    struct operation *operation; /* NULL if it only orders other work */
    uint64_t signal;
    const uint64_t *waits;
    size_t wait_count;
};

/* Made on first use; NULL past the bound. */
struct queue *queues__find(struct queues *queues, const struct call *call, uint64_t handle);
/* Lets go of any older queue with that handle. */
struct queue *queues__create(struct queues *queues, const struct call *call, uint64_t handle);
void queues__add(struct queues *queues, struct queue *queue, const struct queue_entry *entry);
/* Adds the operations that the wait covers to `list`, and ends them if it `is_over`. */
void queues__wait(struct queues *queues, const struct wait_target *target, bool is_over,
                  struct operation_list *list);
struct operation *queues__event_operation(const struct queues *queues, uint64_t event);
/* For work that has finished by the time that its event exists. */
void queues__signal_done(struct queues *queues, uint64_t event, struct operation *operation);
void queues__reset_event(struct queues *queues, uint64_t handle);
void queues__retain(struct queues *queues, uint64_t handle);
void queues__release(struct queues *queues, uint64_t handle);
void queues__free(struct queues *queues);
