/* Buffered output to a file descriptor that remembers its first failure, so that callers check
 * once a round instead of once a write. */
#pragma once

#include <stdbool.h>

#include "base/buffer.h"
#include "base/error.h"

struct writer {
    int fd;
    const char *name;     /* for messages */
    struct buffer buffer; /* append to it, then call writer__commit */
    int failure;          /* an errno; once it is set, all output is discarded */
    char *refusal;        /* see writer__refuse */
    bool is_locked;       /* by flock */
};

void writer__flush(struct writer *writer);

/* Call at the end of a line or record, so that each write holds whole ones. */
static inline void writer__commit(struct writer *writer)
{
    if (writer->buffer.size >= (size_t)64 * 1024)
        writer__flush(writer);
}

/* For an output that cannot give what was asked for: the writer fails, with this explanation. */
void writer__refuse(struct writer *writer, const struct error *reason);
/* Explains the failure, if there was one. */
int writer__check(const struct writer *writer, struct error *error);
/* Flushes, closes any descriptor but the standard ones, and checks. */
int writer__close(struct writer *writer, struct error *error);
bool writer__shares_file(const struct writer *writer, int fd);
