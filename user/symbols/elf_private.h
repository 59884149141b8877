/* What the elf_*.c files share. Tables are read on first use, and never mapped: touching a mapping
 * of a file that was truncated meanwhile would end the tracer with SIGBUS. */
#pragma once

#include <elf.h>

#include "symbols/usdt.h"

enum {
    ELF_MAX_SEGMENTS = 256,
    ELF_MAX_UNLOADED_NOTES = 16,
    ELF_MAX_SECTIONS = 1 << 16,
    ELF_MAX_DYNAMIC_ENTRIES = 1 << 14,
    ELF_MAX_SYMBOLS = 1 << 22,
    ELF_MAX_NAME_BYTES = 1 << 29,
    ELF_MAX_RELOCATIONS = 1 << 22,
    ELF_MAX_UNWIND_BYTES = 1 << 27,
    ELF_MAX_UNWIND_ENTRIES = 1 << 22,
};

struct file_range {
    uint64_t offset, size;
};

struct symbol_table {
    struct file_range entries_at, names_at;
    Elf64_Sym *entries;
    size_t count;
    char *names;
};

struct unwind_index_entry {
    int32_t start, description; /* both relative to the index's own address */
};

struct elf_file {
    int fd;
    char *name, *soname;
    uint64_t size;
    Elf64_Ehdr header;
    Elf64_Phdr segments[ELF_MAX_SEGMENTS], *segments_end;
    Elf64_Dyn *dynamic;
    size_t dynamic_count;

    struct symbol_table dynsym, symtab;
    bool has_symbols, has_functions, has_unwind_index, has_slots;
    VEC(struct elf_symbol) symbols; /* by address */
    VEC(struct elf_function) functions;
    int symbols_status;
    struct error symbols_error;

    uint64_t unwind_index_address, unwind_table_address;
    struct unwind_index_entry *unwind_index;
    size_t unwind_index_count;
    VEC(struct elf_slot) slots; /* by address */

    struct file_range unloaded_notes[ELF_MAX_UNLOADED_NOTES]; /* those not yet searched for USDT */
    size_t unloaded_note_count;
    char *usdt_notes;
    VEC(struct usdt_probe) usdt_probes;
};

const Elf64_Phdr *elf_file__segment(const struct elf_file *file, uint32_t type);
/* 0 if the tag is absent. */
uint64_t elf_file__dynamic_value(const struct elf_file *file, int64_t tag);
/* Where loaded bytes lie in the file; empty unless one segment holds them all. */
struct file_range elf_file__range_of(const struct elf_file *file, uint64_t address, uint64_t size);
/* A copy followed by a zero byte, for the caller to free; NULL if the file lacks any of it. */
void *elf_file__load(const struct elf_file *file, struct file_range range);
int elf_file__load_table(struct elf_file *file, struct symbol_table *table, struct error *error);
/* "" if the entry's name lies outside the table. */
const char *symbol_table__name(const struct symbol_table *table, const Elf64_Sym *entry);
