/* The links that put an image's probes into one process, or into all that map it. */
#pragma once

#include "capture/probe_set.h"
#include "symbols/mappings.h"

struct site_link {
    int fd;
    uint64_t offset, purpose; /* of a classic link: its site; its program and probe */
};

struct attachment {
    struct probed_image *image;
    const struct probe_set *set;
    pid_t pid; /* 0: unfiltered */
    VEC(struct site_link) links;
    uint64_t live_since_ns;
    uint64_t witness; /* the offset of one site that the kernel accepted, or 0 */
};

/* For one that has its image, set and pid. `replaced` is the one that it takes over from, or NULL;
 * that keeps its links. */
int attachment__link(struct attachment *attachment, struct session *session,
                     const struct attachment *replaced, struct error *error);
/* Moves the links to `closing`. */
void attachment__unlink(struct attachment *attachment, fd_list *closing);

/* "libOpenCL.so.1, 98 functions (42 more with --detail 3)" */
void attachment__describe(const struct attachment *attachment, struct buffer *text);
/* False only if the mapping's code is seen to lack the breakpoint. */
bool attachment__reached(const struct attachment *attachment, pid_t pid,
                         const struct mapping *mapping);
