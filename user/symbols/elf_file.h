/* The functions of an ELF executable or shared library. The file is untrusted, and may even be
 * truncated while it is open. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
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
bool elf_file__has_section(const struct elf_file *file, const char *name);

/* Every defined function of .dynsym and .symtab, sorted by offset, each (symbol, offset) once.
 * Aliases share an offset, and the versions of a symbol share its name. Pieces that the compiler
 * split off, such as foo.cold, are left out, since nothing calls them as functions. */
int elf_file__functions(struct elf_file *file, const struct elf_function **functions, size_t *count,
                        struct error *error);
/* Whether it defines a function named in a list that ends with NULL. Cheap enough to ask of every
 * file that a process maps. */
bool elf_file__defines_any(struct elf_file *file, const char *const *symbols);

/* What follows serves the other modules of this folder. Addresses are as linked. */

/* As elf_file__open, for x86-64 and arm64 files alike. */
int elf_file__open_any_machine(struct elf_file **file, int fd, const char *name,
                               struct error *error);
/* A separate debug file has symbols, but not the contents of its segments. */
int elf_file__open_debug(struct elf_file **file, int fd, const char *name, struct error *error);
/* EM_X86_64 or EM_AARCH64. */
unsigned elf_file__machine(const struct elf_file *file);

/* For an executable mapping of `size` bytes from `offset`: the address of its first byte. */
bool elf_file__address_of_mapping(const struct elf_file *file, uint64_t offset, uint64_t size,
                                  uint64_t *address);
/* Whether a loaded segment covers `address`, counting the zeroed data at its end. */
bool elf_file__occupies(const struct elf_file *file, uint64_t address);
/* How many bytes of an executable segment lie at and after `address`, and where; 0 for none. */
uint64_t elf_file__code_at(const struct elf_file *file, uint64_t address, uint64_t *offset);
/* All the bytes from one loaded segment, or false. */
bool elf_file__read(const struct elf_file *file, uint64_t address, void *bytes, size_t size);

enum elf_symbol_kind {
    ELF_FUNCTION,
    ELF_IFUNC,
    ELF_PIECE,
    ELF_DATA
};

struct elf_symbol {
    const char *name;
    uint64_t address, size;
    enum elf_symbol_kind kind;
    bool is_exported;
};

/* The symbol that covers `address` or starts at it, or NULL. Of aliases, the most public one. */
const struct elf_symbol *elf_file__symbol_at(struct elf_file *file, uint64_t address);
/* The first address past `address` at which a symbol starts, or UINT64_MAX. */
uint64_t elf_file__next_symbol(struct elf_file *file, uint64_t address);

/* One contiguous run of a function's code. */
struct elf_extent {
    uint64_t start, end;
    bool has_unwind_entry;
    bool has_landing_pads; /* code that only an exception reaches */
};

/* From the unwind table, which also covers what was stripped, or else from a symbol's size. */
bool elf_file__extent_at(struct elf_file *file, uint64_t address, struct elf_extent *extent);

/* An ELF file in memory with nothing but this one's unwind table, for the caller to free; or NULL.
 * Given the file itself, libdw may read all of it. */
char *elf_file__extract_unwind_table(struct elf_file *file, size_t *size);

/* A word of the global offset table that the dynamic linker fills with a symbol's address. */
struct elf_slot {
    uint64_t address;
    const char *symbol;
    uint64_t definition; /* the symbol's address in this file, or 0 */
};

const struct elf_slot *elf_file__slot_at(struct elf_file *file, uint64_t address);
