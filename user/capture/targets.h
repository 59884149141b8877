/* The traced processes: looks through each one's mappings, and gets their images probed in it. */
#pragma once

#include "capture/attachments.h"
#include "capture/windows.h"

struct target {
    pid_t pid;
    int pidfd; /* tells this process from a later one with its pid */
    uint32_t leader_changes;
    bool has_own_links;
    bool has_libraries;
    uint64_t scanned_ns;
    struct table seen; /* its mappings then, by start and inode */
};

struct targets {
    struct session *session;
    struct images images;
    struct attachments attachments;
    struct windows windows;
    struct table by_pid;
    bool is_unfiltered; /* processes that have no links of their own yet share unfiltered ones */
    fd_list closing;    /* the links of processes that have ended */
};

void targets__init(struct targets *targets, struct session *session);
/* Moves all links to `closing`. */
void targets__free(struct targets *targets, fd_list *closing);

/* Does the slow part of a first scan ahead of it. Otherwise a busy process would pay for one
 * library's probes, unwatched, while the next is decoded. */
int targets__plan(struct targets *targets, pid_t pid, struct error *error);

/* For targets__scan: the process cannot have run the new mappings, or tracing starts only now. */
#define NOTHING_MISSED UINT64_MAX

/* Probes what the process has mapped since its last scan, which was at `since_ns` at the earliest.
 * A failure does not stop the rest; with a NULL `error` it becomes a note. */
int targets__scan(struct targets *targets, pid_t pid, uint64_t since_ns, struct error *error);
/* Probes a file that the process (0: any) has not mapped yet, if it is to be probed. */
int targets__prepare_file(struct targets *targets, pid_t pid, const char *path,
                          struct error *error);
struct target *targets__find(const struct targets *targets, pid_t pid);
bool target__has_mapping_at(const struct target *target, uint64_t start);
/* Forgets the processes that have ended, and attaches anew where a main thread has. */
void targets__sweep(struct targets *targets, uint64_t previous_ns);
