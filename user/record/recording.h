/* Reads the records of a recording, which is untrusted and may be cut short anywhere. */
#pragma once

#include "base/error.h"
#include "record/records.h"

struct recording;

/* `fd` stays the caller's, and may be a pipe. `name` is for messages and must outlive it. */
int recording__open(struct recording **recording, int fd, const char *name, struct error *error);
/* Any number may be open at once: when descriptors run short, a regular file is opened anew for
 * each chunk. `path` must outlive it. */
int recording__open_path(struct recording **recording, const char *path, struct error *error);
/* Returns 1 and a record that is valid until the next call, with a sound size and nothing else
 * checked; 0 after the last whole chunk; or -EBADMSG or another negative errno. */
int recording__next(struct recording *recording, const struct gt_header **record,
                    struct error *error);
/* From now on a thread unpacks each chunk while the one before it is in use, where that can be. */
void recording__read_ahead(struct recording *recording);
/* Goes back to the first record. On a pipe, only from within the first chunk. */
void recording__rewind(struct recording *recording);
/* Goes to the end, and gives up its memory. */
void recording__skip_rest(struct recording *recording);
const char *recording__name(const struct recording *recording);
uint64_t recording__position(const struct recording *recording);
/* 0 if it is unknown. */
uint64_t recording__size(const struct recording *recording);
void recording__close(struct recording *recording);
