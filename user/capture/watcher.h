/* The thread that follows the traced processes: new children, new libraries, and their end. It is
 * apart from the ring's reader so that a blocked output never keeps a process held. */
#pragma once

#include <pthread.h>

#include "capture/hold.h"
#include "capture/map_events.h"
#include "capture/targets.h"

struct watcher {
    struct session *session;
    struct targets targets;
    struct map_events *map_events; /* NULL: poll instead */
    struct hold hold;
    struct table left_frames;
    uint64_t polled_ns, swept_ns;
    uint64_t held_ns; /* how long processes have waited for their probes */

    pid_t command;   /* the launched one, or 0 */
    int first_pidfd; /* of the command or the first process named, until it ends */
    uint64_t command_ended_ns;
    bool has_announced_stragglers;

    pthread_t thread;
    bool is_running;
    int stop_fd;             /* written to end the thread */
    int finished_fd;         /* written when `is_finished` is set */
    atomic_bool is_finished; /* nothing is left to trace */
};

/* From here on no mapping or fork goes unnoticed. */
void watcher__init(struct watcher *watcher, struct session *session);
/* By the names of the files that the process has mapped. */
bool watcher__finds_library_in(const struct watcher *watcher, pid_t pid);
/* Scans each process that maps a named library, or each traced one. */
void watcher__scan_all(struct watcher *watcher, uint64_t since_ns);
/* Until watcher__suspend or watcher__stop, only the thread may touch the targets. */
int watcher__start(struct watcher *watcher, struct error *error);
void watcher__suspend(struct watcher *watcher);
void watcher__stop(struct watcher *watcher);
/* Moves all links to `closing`. */
void watcher__free(struct watcher *watcher, fd_list *closing);
