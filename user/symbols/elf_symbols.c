/* An ELF file's symbol tables. */
#include <errno.h>
#include <string.h>

#include "symbols/elf_private.h"

/* A GNU hash table does not state the count: its last chain ends at the last symbol. */
static uint64_t count_by_gnu_hash(const struct elf_file *file, uint64_t address)
{
    struct {
        uint32_t buckets, first_symbol, filter_words, filter_shift;
    } header;
    if (!elf_file__read(file, address, &header, sizeof(header)) || header.buckets > ELF_MAX_SYMBOLS)
        return 0;
    address += sizeof(header) + header.filter_words * sizeof(uint64_t);
    uint64_t size = header.buckets * sizeof(uint32_t), last = 0;
    uint32_t *buckets = elf_file__load(file, elf_file__range_of(file, address, size));
    for (size_t i = 0; buckets && i < header.buckets; i++)
        if (buckets[i] > last)
            last = buckets[i];
    free(buckets);
    if (last < header.first_symbol)
        return header.first_symbol;
    enum {
        LONGEST_CHAIN = 4096
    };
    for (uint64_t i = last; i < last + LONGEST_CHAIN; i++) {
        uint32_t hash;
        if (!elf_file__read(file, address + size + (i - header.first_symbol) * sizeof(hash), &hash,
                            sizeof(hash)))
            break;
        if (hash & 1)
            return i + 1;
    }
    return 0;
}

/* For a file without section headers, as the dynamic linker finds it. */
static void locate_dynsym(struct elf_file *file)
{
    uint64_t hash = elf_file__dynamic_value(file, DT_HASH), count = 0;
    uint64_t gnu_hash = elf_file__dynamic_value(file, DT_GNU_HASH);
    uint32_t buckets_and_symbols[2];
    if (hash && elf_file__read(file, hash, buckets_and_symbols, sizeof(buckets_and_symbols)))
        count = buckets_and_symbols[1];
    else if (gnu_hash)
        count = count_by_gnu_hash(file, gnu_hash);
    file->dynsym.entries_at = elf_file__range_of(file, elf_file__dynamic_value(file, DT_SYMTAB),
                                                 count * sizeof(Elf64_Sym));
    file->dynsym.names_at = elf_file__range_of(file, elf_file__dynamic_value(file, DT_STRTAB),
                                               elf_file__dynamic_value(file, DT_STRSZ));
}

static int too_large(const struct elf_file *file, struct error *error)
{
    return error__set(error, -EFBIG,
                      "%s: more than %d symbols or %d MiB of names; trace a stripped build",
                      file->name, ELF_MAX_SYMBOLS, ELF_MAX_NAME_BYTES >> 20);
}

int elf_file__load_table(struct elf_file *file, struct symbol_table *table, struct error *error)
{
    if (table == &file->dynsym && !table->entries_at.size)
        locate_dynsym(file);
    if (table->entries || !table->entries_at.size)
        return 0;
    size_t count = table->entries_at.size / sizeof(Elf64_Sym);
    if (count > ELF_MAX_SYMBOLS || table->names_at.size > ELF_MAX_NAME_BYTES)
        return too_large(file, error);
    char *names = elf_file__load(file, table->names_at);
    table->entries = names ? elf_file__load(file, table->entries_at) : NULL;
    if (!table->entries) {
        free(names);
        return error__set(error, -EINVAL,
                          "%s: a symbol table lies past the end of the file; check that the file "
                          "is complete and undamaged",
                          file->name);
    }
    char *end = names + table->names_at.size;
    for (char *at = names; (at = memchr(at, '@', (size_t)(end - at)));)
        *at = 0;
    table->names = names;
    table->count = count;
    return 0;
}

const char *symbol_table__name(const struct symbol_table *table, const Elf64_Sym *entry)
{
    return entry->st_name < table->names_at.size ? table->names + entry->st_name : "";
}

static bool is_defined(const Elf64_Sym *entry)
{
    return entry->st_shndx != SHN_UNDEF && entry->st_shndx != SHN_ABS;
}

static bool is_code(const Elf64_Sym *entry)
{
    unsigned type = ELF64_ST_TYPE(entry->st_info);
    return type == STT_FUNC || type == STT_GNU_IFUNC;
}

static enum elf_symbol_kind kind_of(const Elf64_Sym *entry, const char *name)
{
    static const char *const piece_marks[] = {".cold", ".__part", ".eh"};
    if (!is_code(entry))
        return ELF_DATA;
    for (const char *dot = strchr(name, '.'); dot; dot = strchr(dot + 1, '.'))
        for (size_t i = 0; i < ARRAY_SIZE(piece_marks); i++) {
            size_t length = strlen(piece_marks[i]);
            if (!strncmp(dot, piece_marks[i], length) && (!dot[length] || dot[length] == '.'))
                return ELF_PIECE;
        }
    return ELF64_ST_TYPE(entry->st_info) == STT_GNU_IFUNC ? ELF_IFUNC : ELF_FUNCTION;
}

static int add_symbols(struct elf_file *file, struct symbol_table *table, struct error *error)
{
    int result = elf_file__load_table(file, table, error);
    /* Names may overlap, so their total is not bounded by the table's size. */
    size_t name_bytes = 0;
    for (size_t i = 0; !result && i < table->count; i++) {
        const Elf64_Sym *entry = &table->entries[i];
        const char *name = symbol_table__name(table, entry);
        if (!*name || !is_defined(entry) ||
            !(is_code(entry) || ELF64_ST_TYPE(entry->st_info) == STT_OBJECT))
            continue;
        name_bytes += strlen(name);
        if (name_bytes > ELF_MAX_NAME_BYTES)
            return too_large(file, error);
        bool is_exported = table == &file->dynsym && ELF64_ST_BIND(entry->st_info) != STB_LOCAL;
        vec_push(&file->symbols, (struct elf_symbol){name, entry->st_value, entry->st_size,
                                                     kind_of(entry, name), is_exported});
    }
    return result;
}

static int compare_symbols(const void *left, const void *right)
{
    const struct elf_symbol *a = left, *b = right;
    if (a->address != b->address)
        return COMPARE(a->address, b->address);
    int order = strcmp(a->name, b->name);
    return order ? order : COMPARE(b->is_exported, a->is_exported);
}

static void load_symbols(struct elf_file *file)
{
    if (file->has_symbols)
        return;
    file->has_symbols = true;
    file->symbols_status = add_symbols(file, &file->dynsym, &file->symbols_error);
    if (!file->symbols_status)
        file->symbols_status = add_symbols(file, &file->symtab, &file->symbols_error);
    if (file->symbols_status)
        vec_free(&file->symbols);
    vec_sort(&file->symbols, compare_symbols);
    size_t kept = 0;
    struct elf_symbol *items = file->symbols.items;
    vec_each (symbol, &file->symbols)
        if (!kept || items[kept - 1].address != symbol->address ||
            strcmp(items[kept - 1].name, symbol->name) != 0)
            items[kept++] = *symbol;
    file->symbols.count = kept;
}

static int compare_functions(const void *left, const void *right)
{
    const struct elf_function *a = left, *b = right;
    return a->offset != b->offset ? COMPARE(a->offset, b->offset) : strcmp(a->symbol, b->symbol);
}

static void list_functions(struct elf_file *file)
{
    vec_each (symbol, &file->symbols) {
        uint64_t offset, room = elf_file__code_at(file, symbol->address, &offset);
        if (room && (symbol->kind == ELF_FUNCTION || symbol->kind == ELF_IFUNC))
            vec_push(&file->functions, (struct elf_function){
                                           .symbol = symbol->name,
                                           .address = symbol->address,
                                           .offset = offset,
                                           .size = symbol->size <= room ? symbol->size : 0,
                                           .is_exported = symbol->is_exported,
                                           .is_ifunc = symbol->kind == ELF_IFUNC,
                                       });
    }
    vec_sort(&file->functions, compare_functions);
    file->has_functions = true;
}

int elf_file__functions(struct elf_file *file, const struct elf_function **functions, size_t *count,
                        struct error *error)
{
    load_symbols(file);
    if (!file->has_functions)
        list_functions(file);
    *functions = file->functions.items;
    *count = file->functions.count;
    if (file->symbols_status)
        *error = file->symbols_error;
    return file->symbols_status;
}

static bool table_defines_any(struct elf_file *file, struct symbol_table *table,
                              const char *const *symbols)
{
    struct error ignored;
    if (elf_file__load_table(file, table, &ignored))
        return false;
    for (size_t i = 0; i < table->count; i++) {
        const Elf64_Sym *entry = &table->entries[i];
        if (!is_defined(entry) || !is_code(entry))
            continue;
        const char *name = symbol_table__name(table, entry);
        for (const char *const *wanted = symbols; *wanted; wanted++)
            if (**wanted == *name && !strcmp(*wanted, name))
                return true;
    }
    return false;
}

bool elf_file__defines_any(struct elf_file *file, const char *const *symbols)
{
    return table_defines_any(file, &file->dynsym, symbols) ||
           table_defines_any(file, &file->symtab, symbols);
}

/* How many symbols start at or before `address`. */
static size_t symbols_up_to(struct elf_file *file, uint64_t address)
{
    load_symbols(file);
    size_t low = 0, high = file->symbols.count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (file->symbols.items[middle].address <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static bool is_better_name(const struct elf_symbol *a, const struct elf_symbol *b)
{
    if (a->is_exported != b->is_exported)
        return a->is_exported;
    return strspn(a->name, "_") <= strspn(b->name, "_");
}

const struct elf_symbol *elf_file__symbol_at(struct elf_file *file, uint64_t address)
{
    enum {
        LOOK_BACK = 32
    }; /* past aliases, and labels inside a function */
    const struct elf_symbol *best = NULL;
    size_t count = symbols_up_to(file, address);
    for (size_t back = 1; back <= count && back <= LOOK_BACK; back++) {
        const struct elf_symbol *symbol = &file->symbols.items[count - back];
        if (best && symbol->address != best->address)
            break;
        if ((address == symbol->address || address - symbol->address < symbol->size) &&
            (!best || is_better_name(symbol, best)))
            best = symbol;
    }
    return best;
}

uint64_t elf_file__next_symbol(struct elf_file *file, uint64_t address)
{
    size_t count = symbols_up_to(file, address);
    return count < file->symbols.count ? file->symbols.items[count].address : UINT64_MAX;
}
