/* What an ELF file says about its code: where each function ends, and what its imports are. */
#include <string.h>

#include "symbols/elf_private.h"

/* Pointer encodings of .eh_frame_hdr. Every linker writes these. */
enum {
    UNSIGNED_4 = 0x03,
    SIGNED_4 = 0x0b,
    FROM_INDEX = 0x30,
    FROM_HERE = 0x10
};

static void load_unwind_index(struct elf_file *file)
{
    file->has_unwind_index = true;
    struct index_header {
        uint8_t version, frames_encoding, count_encoding, entry_encoding;
        int32_t frames;
        uint32_t count;
    } header;
    const Elf64_Phdr *segment = elf_file__segment(file, PT_GNU_EH_FRAME);
    if (!segment || !elf_file__read(file, segment->p_vaddr, &header, sizeof(header)) ||
        header.version != 1 || header.frames_encoding != (FROM_HERE | SIGNED_4) ||
        header.count_encoding != UNSIGNED_4 || header.entry_encoding != (FROM_INDEX | SIGNED_4) ||
        header.count > ELF_MAX_UNWIND_ENTRIES)
        return;
    file->unwind_index_address = segment->p_vaddr;
    file->unwind_table_address =
        segment->p_vaddr + offsetof(struct index_header, frames) + (uint64_t)header.frames;
    file->unwind_index =
        elf_file__load(file, elf_file__range_of(file, segment->p_vaddr + sizeof(header),
                                                header.count * sizeof(*file->unwind_index)));
    file->unwind_index_count = file->unwind_index ? header.count : 0;
}

static bool unwind_extent_at(struct elf_file *file, uint64_t address, struct elf_extent *extent)
{
    if (!file->has_unwind_index)
        load_unwind_index(file);
    uint64_t base = file->unwind_index_address;
    size_t low = 0, high = file->unwind_index_count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (base + (uint64_t)file->unwind_index[middle].start <= address)
            low = middle + 1;
        else
            high = middle;
    }
    if (!low)
        return false;
    uint64_t start = base + (uint64_t)file->unwind_index[low - 1].start;
    uint64_t at = base + (uint64_t)file->unwind_index[low - 1].description;
    struct description {
        uint32_t length, common_part;
        int32_t start;
        uint32_t size;
        uint8_t handler_table_bytes;
    } entry;
    /* The two starts agree only if the entry has the usual encoding, which is the one above. */
    if (!elf_file__read(file, at, &entry, sizeof(entry)) ||
        at + offsetof(struct description, start) + (uint64_t)entry.start != start ||
        address - start >= entry.size)
        return false;
    *extent = (struct elf_extent){start, start + entry.size, true, entry.handler_table_bytes != 0};
    return true;
}

bool elf_file__extent_at(struct elf_file *file, uint64_t address, struct elf_extent *extent)
{
    if (!unwind_extent_at(file, address, extent)) {
        const struct elf_symbol *symbol = elf_file__symbol_at(file, address);
        if (!symbol || !symbol->size || symbol->kind == ELF_DATA)
            return false;
        *extent =
            (struct elf_extent){.start = symbol->address, .end = symbol->address + symbol->size};
    }
    uint64_t offset;
    return extent->end - extent->start <= elf_file__code_at(file, extent->start, &offset);
}

/* Nothing states where the table ends, but the index lists its last entry. */
static uint64_t unwind_table_end(const struct elf_file *file)
{
    int32_t last = INT32_MIN;
    for (size_t i = 0; i < file->unwind_index_count; i++)
        if (file->unwind_index[i].description > last)
            last = file->unwind_index[i].description;
    uint64_t at = file->unwind_index_address + (uint64_t)last;
    uint32_t length;
    return elf_file__read(file, at, &length, sizeof(length)) ? at + sizeof(length) + length : 0;
}

char *elf_file__extract_unwind_table(struct elf_file *file, size_t *size)
{
    if (!file->has_unwind_index)
        load_unwind_index(file);
    if (!file->unwind_index_count)
        return NULL;
    struct {
        Elf64_Ehdr file;
        Elf64_Phdr index;
    } headers = {file->header, *elf_file__segment(file, PT_GNU_EH_FRAME)};
    /* Linkers put the index and the table side by side, in either order. */
    uint64_t start = headers.index.p_vaddr, end = start + headers.index.p_filesz;
    uint64_t table_end = unwind_table_end(file);
    start = file->unwind_table_address < start ? file->unwind_table_address : start;
    end = table_end > end ? table_end : end;
    if (end - start > ELF_MAX_UNWIND_BYTES)
        return NULL;
    headers.file.e_shoff = headers.file.e_shnum = headers.file.e_shstrndx = 0;
    headers.file.e_phoff = sizeof(headers.file);
    headers.file.e_phnum = 1;
    headers.index.p_offset = sizeof(headers) + (headers.index.p_vaddr - start);
    *size = sizeof(headers) + (end - start);
    char *bytes = xmalloc(*size);
    memcpy(bytes, &headers, sizeof(headers));
    if (elf_file__read(file, start, bytes + sizeof(headers), end - start))
        return bytes;
    free(bytes);
    return NULL;
}

static bool fills_slot(const struct elf_file *file, uint64_t type)
{
    if (file->header.e_machine == EM_X86_64)
        return type == R_X86_64_JUMP_SLOT || type == R_X86_64_GLOB_DAT;
    return type == R_AARCH64_JUMP_SLOT || type == R_AARCH64_GLOB_DAT;
}

static void add_slots(struct elf_file *file, uint64_t address, uint64_t size)
{
    size_t count = size / sizeof(Elf64_Rela);
    if (count > ELF_MAX_RELOCATIONS)
        return;
    Elf64_Rela *relocations = elf_file__load(file, elf_file__range_of(file, address, size));
    for (size_t i = 0; relocations && i < count; i++) {
        size_t index = ELF64_R_SYM(relocations[i].r_info);
        if (!fills_slot(file, ELF64_R_TYPE(relocations[i].r_info)) || index >= file->dynsym.count)
            continue;
        const Elf64_Sym *entry = &file->dynsym.entries[index];
        vec_push(&file->slots, (struct elf_slot){relocations[i].r_offset,
                                                 symbol_table__name(&file->dynsym, entry),
                                                 entry->st_shndx ? entry->st_value : 0});
    }
    free(relocations);
}

static int compare_slots(const void *left, const void *right)
{
    const struct elf_slot *a = left, *b = right;
    return COMPARE(a->address, b->address);
}

static void load_slots(struct elf_file *file)
{
    file->has_slots = true;
    struct error ignored;
    if (elf_file__load_table(file, &file->dynsym, &ignored))
        return;
    /* Most relocations name no symbol, and those come first. */
    uint64_t skipped = elf_file__dynamic_value(file, DT_RELACOUNT) * sizeof(Elf64_Rela);
    add_slots(file, elf_file__dynamic_value(file, DT_RELA) + skipped,
              elf_file__dynamic_value(file, DT_RELASZ) - skipped);
    add_slots(file, elf_file__dynamic_value(file, DT_JMPREL),
              elf_file__dynamic_value(file, DT_PLTRELSZ));
    vec_sort(&file->slots, compare_slots);
}

const struct elf_slot *elf_file__slot_at(struct elf_file *file, uint64_t address)
{
    if (!file->has_slots)
        load_slots(file);
    if (!file->slots.count)
        return NULL;
    struct elf_slot key = {.address = address};
    return bsearch(&key, file->slots.items, file->slots.count, sizeof(key), compare_slots);
}
