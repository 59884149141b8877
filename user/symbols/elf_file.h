/* The functions of an ELF executable or shared library. The file is untrusted, and may even be
 * truncated while it is open. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

struct elf_file;

struct elf_function {
    const char *symbol; /* as in the file, less any @VERSION */
    uint64_t address;   /* as linked */
    uint64_t offset;    /* in the file, which is what a uprobe takes */
    uint64_t size;      /* 0 if unknown */
    bool is_exported;
    bool is_ifunc; /* the code here is only a resolver */
};

/* Reads the headers only. `fd` stays the caller's, and must stay open. `name` is for messages.
 * Returns -ENOEXEC for a file that is not ELF for this machine. */
int elf_file__open(struct elf_file **file, int fd, const char *name, struct error *error);
void elf_file__close(struct elf_file *file);

/* NULL if it has none. */
const char *elf_file__soname(const struct elf_file *file);
bool elf_file__is_executable(const struct elf_file *file);
bool elf_file__is_stripped(const struct elf_file *file);

/* Every defined function of .dynsym and .symtab, sorted by offset, each (symbol, offset) once.
 * Aliases share an offset, and the versions of a symbol share its name. Pieces that the compiler
 * split off, such as foo.cold, are left out, since nothing calls them as functions. */
int elf_file__functions(struct elf_file *file, const struct elf_function **functions, size_t *count,
                        struct error *error);
/* Whether it defines a function named in a list that ends with NULL. Cheap enough to ask of every
 * file that a process maps. */
bool elf_file__defines_any(struct elf_file *file, const char *const *symbols);
