/* The files that are to be probed. Each is inspected once, however many processes map it and under
 * whatever names, and is watched: probes at the old offsets would corrupt new contents. */
#pragma once

#include "capture/session.h"

struct probed_image {
    int fd;
    char *path; /* where it was first seen */
    char *name; /* its soname, or else its base name */
    struct stat status;
    struct elf_file *elf;
    struct file_verdict verdict;
    uint64_t inode; /* see programs__identify_file */
    int watch;
    uint64_t fingerprint;
    bool is_system; /* libc or the dynamic linker, which must never get an unfiltered link */
    bool is_overwritten;
    /* Made on demand; the second uses no kernel return probes. */
    struct probe_set *probe_sets[2];
};

struct images {
    struct session *session;
    VEC(struct probed_image *) all;
    struct table files; /* by device and inode, also those of no interest */
    int watcher;        /* readable when an image may have been overwritten */
};

void images__init(struct images *images, struct session *session);
void images__free(struct images *images);
/* Takes `fd`. Sets *image to NULL for a file that is not to be probed. */
int images__inspect(struct images *images, int fd, const char *path, struct probed_image **image,
                    struct error *error);
/* Sets is_overwritten on those that were. */
void images__read_changes(struct images *images);
