/* A live capture's state, for the files that start, read and steer it. */
#pragma once

#include "capture/budget.h"
#include "capture/capture.h"
#include "capture/device_helpers.h"
#include "capture/in_progress.h"
#include "capture/injection.h"
#include "capture/nvml.h"
#include "capture/ring.h"
#include "capture/watcher.h"

struct capture {
    struct session session;
    struct name_table matched_globs;
    struct function_filter asked, filter; /* the second also lacks what the budget took off */
    struct overhead overhead;
    struct budget budget;
    struct table off_probes; /* that the budget took off, by number */
    string_list taken_off;   /* their symbols */
    struct counter_plan counters;
    fd_list events;
    struct watcher watcher;
    struct ring *ring;
    struct nvml *nvml;
    struct record_sink sink;
    struct namer namer;
    watched_calls in_progress;
    uint64_t swept_ns;
    bool saw_calls, is_behind, has_warned;
    /* When the program began to run with probes on; when a process ended, if no call came after. */
    uint64_t started_ns, ended_ns;
    uint64_t active_ns, ticked_ns;
    _Atomic uint64_t halted_ns;
};

/* Whether this user may trace what was asked for. */
int capture__check_permission(const struct capture_inputs *inputs, struct error *error);
/* Puts on the probes that can be known of at the start, and forks the command if there is one. */
int capture__attach_first(struct capture *capture, const struct capture_inputs *inputs,
                          struct error *error);
/* Takes probes off if they have cost too much. */
void capture__keep_budget(struct capture *capture, uint64_t now_ns);
/* With `without`, the facts of probes by their number, only those are taken off. The watcher must
 * be suspended, and this starts it again. */
int capture__relink(struct capture *capture, const struct table *without, struct error *error);
/* A loss of no calls says that what is known of memory and queues may be out of date. */
void capture__post_gap(struct capture *capture);
