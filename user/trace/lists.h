/* Command lists and graphs, which record work and run it each time that they are submitted. */
#pragma once

#include "trace/queues.h"

struct lists {
    struct queues *queues;
    struct table by_handle;
    struct table captures;        /* those under way, by their number */
    struct table captured_events; /* the capture that each was last recorded in */
    uint64_t last_capture;
};

/* These carry out the call's role of that name. */
void lists__create(struct lists *lists, const struct call *call);
void lists__reset(struct lists *lists, const struct call *call);
void lists__begin_capture(struct lists *lists, const struct call *call, struct queue *queue);
void lists__end_capture(struct lists *lists, const struct call *call, struct queue *queue);

/* The list with that handle. One whose creation was not seen is made if `may_create`. */
struct list *lists__find(struct lists *lists, uint64_t handle, bool may_create);
/* The list that the queue records this entry into, or NULL if it runs it. A queue joins a capture
 * by waiting for an event from it. */
struct list *lists__capturing(struct lists *lists, struct queue *queue,
                              const struct queue_entry *entry);
void lists__record(struct lists *lists, struct list *list, const struct queue_entry *entry);
/* Records all that the list `handle` holds. */
void lists__record_list(struct lists *lists, struct list *list, uint64_t handle);
/* Puts the list's work in the queue, and what has not been counted yet in `submitted`. */
void lists__run(struct lists *lists, uint64_t handle, struct queue *queue, uint64_t submit_id,
                struct operation_list *submitted);
void lists__retain(struct lists *lists, uint64_t handle);
void lists__release(struct lists *lists, uint64_t handle);
/* The handle now names something else. */
void lists__forget(struct lists *lists, uint64_t handle);
void lists__free(struct lists *lists);
