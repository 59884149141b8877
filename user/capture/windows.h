/* Spans in which a process had a library mapped but not yet probed. Where the audit library may be
 * holding the process, nothing ran meanwhile, so the note waits to see whether it was. */
#pragma once

#include "capture/outbox.h"

struct window {
    pid_t pid;
    char *library;
    uint64_t start_ns, end_ns;
};

struct windows {
    struct outbox *outbox;
    bool expects_holds;
    VEC(struct window) waiting;
};

void windows__add(struct windows *windows, pid_t pid, const char *library, uint64_t start_ns,
                  uint64_t end_ns);
/* The process turned out to be held. */
void windows__cancel(struct windows *windows, pid_t pid);
/* Notes those that have waited long enough; all of them, for UINT64_MAX. */
void windows__expire(struct windows *windows, uint64_t now_ns);
