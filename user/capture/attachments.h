/* All of a capture's attachments, one for each image and process. */
#pragma once

#include "capture/attachment.h"

struct attachments {
    struct session *session;
    struct probe_registry registry;
    VEC(struct attachment *) all;
    bool has_warned_of_seccomp;
    bool announces; /* off at first, since the opening line lists them */
};

/* The slow part of attaching, which leaves the process alone: choosing functions and sites. */
int attachments__plan(struct attachments *attachments, struct probed_image *image, pid_t pid,
                      const struct probe_set **planned, struct error *error);
/* Finds the attachment or makes it. Returns -ESRCH if the process has gone. */
int attachments__ensure(struct attachments *attachments, struct probed_image *image, pid_t pid,
                        struct attachment **found, struct error *error);
/* Whether the file at `path` had probes by then, either unfiltered or for this process. */
bool attachments__cover(const struct attachments *attachments, const char *path, pid_t pid,
                        uint64_t time_ns);

/* Makes the image's probes those that the session's filter now chooses, with no gap for any that
 * stay. Moves the old links to `closing`. With `without`, it only drops the probes whose numbers
 * are its keys, which is quick, since nothing is decoded again. */
int attachments__relink(struct attachments *attachments, struct probed_image *image,
                        const struct table *without, fd_list *closing, struct error *error);

/* These three move the links to `closing`. */
void attachments__unlink_all(struct attachments *attachments, fd_list *closing);
void attachments__drop_process(struct attachments *attachments, pid_t pid, fd_list *closing);
void attachments__free(struct attachments *attachments, fd_list *closing);
/* Returns only when those probes are gone. */
void attachments__drop_overwritten(struct attachments *attachments);
