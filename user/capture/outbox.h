/* Records from the loader, on their way into the stream. Any thread may post; the ring's reader
 * delivers them before the next record from BPF, so a probe is defined before its first call. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>
#include <sys/types.h>

#include "record/records.h"

struct outbox {
    pthread_mutex_t lock;
    struct buffer records;
    atomic_bool has_records;
};

void outbox__init(struct outbox *outbox);
void outbox__free(struct outbox *outbox);
/* Frees `record`. */
void outbox__post(struct outbox *outbox, struct buffer *record);
void outbox__deliver(struct outbox *outbox, struct record_sink sink);

/* Something that the user must know. The kinds are listed in docs/json.md; `pid` may be 0. */
void outbox__note(struct outbox *outbox, const char *kind, pid_t pid, const char *format, ...)
    PRINTF_LIKE(4);
/* Calls to `library` in this span may be missing, with no count of how many. */
void outbox__window(struct outbox *outbox, pid_t pid, const char *library, uint64_t start_ns,
                    uint64_t end_ns);
