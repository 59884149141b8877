/* Snapshots of where each process has its files. The watcher takes them while the process is
 * certainly there; the ring's reader uses them later, when it may have gone. */
#pragma once

#include <pthread.h>

#include "symbols/address_space.h"

struct spaces {
    pthread_mutex_t lock;
    struct image_cache images;
    struct table by_pid;
    bool has_dropped; /* a snapshot, since the last collection */
    bool has_run_out; /* of descriptors, so some addresses have no names */
};

void spaces__init(struct spaces *spaces);
void spaces__free(struct spaces *spaces);
void spaces__snapshot(struct spaces *spaces, pid_t pid);
/* Replaces `space` with the snapshot nearest to `time_ns` that has a file at `address`, if any. */
bool spaces__find(struct spaces *spaces, pid_t pid, uint64_t time_ns, uint64_t address,
                  struct address_space *space);
void spaces__inherit(struct spaces *spaces, pid_t child, pid_t parent, uint64_t time_ns);
/* Drops those from before an exec or an exit. */
void spaces__forget(struct spaces *spaces, pid_t pid, uint64_t time_ns);
/* Closes the images that are in no snapshot and not in `in_use`, a set keyed by their address. */
void spaces__collect(struct spaces *spaces, struct table *in_use);
