/* The links that put an image's probes into one process, or into all that map it. */
#pragma once

#include "capture/probe_set.h"
#include "symbols/mappings.h"

struct attachment {
    struct probed_image *image;
    const struct probe_set *set;
    pid_t pid;           /* 0: unfiltered */
    unsigned generation; /* see GT_COOKIE */
    fd_list links;
    uint64_t live_since_ns;
    uint64_t witness; /* the offset of one site that the kernel accepted, or 0 */
};

struct attachments {
    struct session *session;
    struct probe_registry registry;
    VEC(struct attachment *) all;
    bool has_warned_of_seccomp;
    bool announces; /* off at first, since the opening line lists them */
};

/* Finds the attachment or makes it. Returns -ESRCH if the process has
 * gone. */
int attachments__ensure(struct attachments *attachments, struct probed_image *image, pid_t pid,
                        struct attachment **found, struct error *error);
/* Whether the file at `path` had probes by then, either unfiltered or for this process. */
bool attachments__cover(const struct attachments *attachments, const char *path, pid_t pid,
                        uint64_t time_ns);
/* "libOpenCL.so.1, 98 functions (42 more with --detail 3)" */
void attachment__describe(const struct attachment *attachment, struct buffer *text);
/* False only if the mapping's code is seen to lack the breakpoint. */
bool attachment__reached(const struct attachment *attachment, pid_t pid,
                         const struct mapping *mapping);

/* Makes the image's probes those that the session's filter now chooses, with no gap for any that
 * stay. Moves the old links to `closing`. */
int attachments__relink(struct attachments *attachments, struct probed_image *image,
                        fd_list *closing, struct error *error);

/* These three move the links to `closing`. */
void attachments__unlink_all(struct attachments *attachments, fd_list *closing);
void attachments__drop_process(struct attachments *attachments, pid_t pid, fd_list *closing);
void attachments__free(struct attachments *attachments, fd_list *closing);
/* Returns only when those probes are gone. */
void attachments__drop_overwritten(struct attachments *attachments);
