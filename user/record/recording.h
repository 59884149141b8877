/* Reads the records of a recording, which is untrusted and may be cut short anywhere. */
#pragma once

#include "base/error.h"
#include "record/records.h"

struct recording;

/* `fd` stays the caller's, and may be a pipe. `name` is for messages and must outlive it. */
int recording__open(struct recording **recording, int fd, const char *name, struct error *error);
/* Returns 1 and a record that is valid until the next call, with a sound size and nothing else
 * checked; 0 after the last whole chunk; or -EBADMSG or another negative errno. */
int recording__next(struct recording *recording, const struct gt_header **record,
                    struct error *error);
void recording__close(struct recording *recording);
