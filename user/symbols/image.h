/* An executable or library that a process loaded, held open so that its addresses can be named and
 * unwound after the process has gone. Addresses are as linked. Nothing here is safe to share
 * between threads. */
#pragma once

#include "symbols/elf_file.h"

struct image {
    char *path; /* in the process's own root */
    char *root; /* that root as seen from here, to look for debug files in; may be "" */
    int fd;
    struct elf_file *elf;
    /* Each belongs to the module of its name, which builds it on first use. */
    struct symbolizer *symbolizer;
    struct frame_rules *frame_rules;
};

/* Takes over `fd`, also when it fails. */
int image__open(struct image **image, int fd, const char *path, const char *root,
                struct error *error);
void image__close(struct image *image);
