/* Finds an image's DWARF: in the image, or in a file that its build id or debug link names, in the
 * process's root or this one. Only local files are read, and only if they match the image. */
#pragma once

#include <elfutils/libdw.h>

#include "symbols/image.h"

struct debug_file {
    int fd;
    struct elf_file *symbols;
    Elf *elf;
    Dwarf *dwarf;              /* NULL if it has none, or more than 512 MiB */
    struct debug_file *shared; /* the part that dwz moved out */
};

/* NULL if there is none. */
struct debug_file *debug_file__find(const struct image *image);
void debug_file__close(struct debug_file *file);
