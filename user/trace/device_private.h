/* What the parts of trace/device.h share. */
#pragma once

#include <sys/queue.h>

#include "base/arena.h"
#include "trace/device.h"
#include "trace/device_clock.h"

/* So that a deep recursion does not make each launch slow. */
#define MAX_DEVICE_LEVELS 64
#define MAX_DEVICE_ARENA_BYTES ((size_t)32 << 20)

TAILQ_HEAD(tie_list, tie);
TAILQ_HEAD(wait_list, device_wait);

struct device_time {
    struct observer observer;
    VEC(struct device *) spare_devices;
    struct table device_names; /* that have been told, by hash */
    struct audience *audience;
    struct table processes; /* by their address */
    struct arena arena;     /* of devices, scopes and kernels */
    struct table scopes;
    struct name_table kernels; /* by symbol */
    unsigned device_count;
    struct device_wait *spare_wait;
    size_t tie_count, waited_count, entry_count;
    uint64_t losses, now_ns;
    bool was_full;
};

struct device_process {
    struct device_time *owner;
    const struct process *process;
    struct table devices, clocks;
    bool has_times;

    struct table ties;         /* by key */
    struct tie_list tie_order; /* oldest first */
    uint64_t forgotten_ties, untimed;
    unsigned problems;

    struct wait_list waits; /* oldest first */

    struct table streams, marks;
    uint64_t tick_rate, tick_bits;
    bool has_mixed_ticks, has_told_of_ticks;
};

/* device.c. Whatever gives NULL or false does so past a bound, which a note then mentions. */
void device_process__note(const struct device_process *state, const char *format, ...)
    PRINTF_LIKE(2);
bool device_process__has_room(struct device_process *state, bool has_room);
struct device *device_process__device(struct device_process *state, uint64_t handle,
                                      bool is_current);
void device_process__describe(struct device_process *state, struct device *device,
                              const struct device *changed);
/* For the small entries of a process's tables: zeroed on first use. */
void *device_process__entry(struct device_process *state, struct table *table, uint64_t a,
                            uint64_t b, size_t size);
const struct device_scope *device_process__scope(struct device_process *state,
                                                 const struct call *call);
void device_process__tell(const struct device_process *state, struct device_news news);

/* device_reports.c: what a helper says. */
void device_reports__take(struct device_process *state, const struct call *call);
void device_reports__tell_missing(const struct device_process *state);
void device_reports__free(struct device_process *state);

/* device_queries.c: what the program asks. It sees every call that had an effect. */
void device_queries__take(struct device_process *state, const struct call *call);
void device_queries__free(struct device_process *state);

/* device_charges.c: the solver calls and waits that an interval belongs to. */
void device_charges__add_part(struct operation *operation);
void device_charges__end_call(struct device_process *state, const struct call *call);
/* Tells the outputs too. `operation` may be NULL; `ends_part` is for a part's first interval. */
void device_charges__add_interval(struct device_process *state, struct operation *operation,
                                  const struct device_interval *interval, bool ends_part);
void device_charges__settle(struct device_process *state, struct operation *operation);
/* Splits the waits that ended by then with what is known, and forgets them. */
void device_charges__expire(struct device_process *state, uint64_t time_ns);
void device_charges__free_spare(struct device_time *owner);

/* Whether it is one piece of work on the device, with one interval. */
static inline bool operation__is_single(const struct operation *operation)
{
    return operation->kind >= WORK_LAUNCH && operation->kind <= WORK_FILL;
}
