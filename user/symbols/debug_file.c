#include "symbols/debug_file.h"

#include <elfutils/libdwelf.h>
#include <fcntl.h>
#include <unistd.h>
#include <zlib.h>

#include "base/buffer.h"
#include "base/diag.h"
#include "symbols/regular_file.h"

#define DEBUG_FOLDER "/usr/lib/debug"

enum {
    MAX_DWARF_BYTES = 512 << 20,
    MAX_BUILD_ID_BYTES = 64
};

/* What a debug file must match: the build id, or without one the checksum. */
struct identity {
    const void *build_id;
    ssize_t build_id_size;
    GElf_Word checksum;
};

void debug_file__close(struct debug_file *file)
{
    if (!file)
        return;
    dwarf_end(file->dwarf);
    debug_file__close(file->shared);
    elf_end(file->elf);
    elf_file__close(file->symbols);
    close(file->fd);
    free(file);
}

/* Takes over `fd`. */
static struct debug_file *open_file(int fd, const char *path)
{
    if (fd < 0)
        return NULL;
    struct debug_file *file = xcalloc(1, sizeof(*file));
    struct error ignored;
    file->fd = fd;
    /* That checks the header's claims before libelf acts on them. */
    if (!elf_file__open_debug(&file->symbols, fd, path, &ignored))
        file->elf = elf_begin(fd, ELF_C_READ, NULL);
    if (file->elf)
        return file;
    debug_file__close(file);
    return NULL;
}

static bool has_checksum(int fd, GElf_Word expected)
{
    unsigned char bytes[1 << 16];
    uLong checksum = crc32(0, NULL, 0);
    ssize_t got;
    for (off_t at = 0; at < MAX_DWARF_BYTES && (got = pread(fd, bytes, sizeof(bytes), at)) > 0;
         at += got)
        checksum = crc32(checksum, bytes, (uInt)got);
    return checksum == expected;
}

static bool matches(const struct debug_file *file, const struct identity *wanted)
{
    if (wanted->build_id_size <= 0)
        return has_checksum(file->fd, wanted->checksum);
    const void *build_id;
    return dwelf_elf_gnu_build_id(file->elf, &build_id) == wanted->build_id_size &&
           !memcmp(build_id, wanted->build_id, (size_t)wanted->build_id_size);
}

/* Frees `path`. */
static struct debug_file *open_matching(const struct image *image, char *path,
                                        const struct identity *wanted)
{
    const char *roots[] = {image->root, ""};
    struct debug_file *file = NULL;
    for (size_t i = 0; i < ARRAY_SIZE(roots) && !file; i++) {
        char *whole = xasprintf("%s%s", roots[i], path);
        file = open_file(regular_file__open(whole), whole);
        if (file && !matches(file, wanted)) {
            debug(DEBUG_SYMBOLS, "%s is from another build than %s", whole, image->path);
            debug_file__close(file);
            file = NULL;
        }
        free(whole);
    }
    free(path);
    return file;
}

static struct debug_file *find_by_build_id(const struct image *image, const struct identity *wanted)
{
    if (wanted->build_id_size < 2 || wanted->build_id_size > MAX_BUILD_ID_BYTES)
        return NULL;
    struct buffer path = {0};
    buffer__text(&path, DEBUG_FOLDER "/.build-id/");
    for (ssize_t i = 0; i < wanted->build_id_size; i++)
        buffer__printf(&path, "%02x%s", ((const uint8_t *)wanted->build_id)[i], i ? "" : "/");
    buffer__text(&path, ".debug");
    return open_matching(image, buffer__string(&path), wanted);
}

static struct debug_file *find_by_name(const struct image *image, const char *name,
                                       const struct identity *wanted)
{
    static const struct {
        const char *before, *after;
    } places[] = {{"", ""}, {"", "/.debug"}, {DEBUG_FOLDER, ""}};
    if (*name == '/')
        return open_matching(image, xstrdup(name), wanted);
    const char *slash = strrchr(image->path, '/');
    struct debug_file *file = NULL;
    for (size_t i = 0; slash && i < ARRAY_SIZE(places) && !file; i++)
        file = open_matching(image,
                             xasprintf("%s%.*s%s/%s", places[i].before, (int)(slash - image->path),
                                       image->path, places[i].after, name),
                             wanted);
    return file;
}

static const char *name_of(Elf *elf, Elf_Scn *section)
{
    size_t names;
    const Elf64_Shdr *header = elf64_getshdr(section);
    const char *name =
        header && !elf_getshdrstrndx(elf, &names) ? elf_strptr(elf, names, header->sh_name) : NULL;
    return name ? name : "";
}

/* As libdw will hold it, uncompressed. Stops counting past the limit. */
static uint64_t dwarf_bytes(const struct debug_file *file)
{
    uint64_t total = 0;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));) {
        const Elf64_Shdr *header = elf64_getshdr(section);
        const char *name = name_of(file->elf, section);
        if (!header || !strstr(name, "debug_") || header->sh_type == SHT_NOBITS)
            continue;
        Elf64_Chdr compressed = {.ch_size = header->sh_size};
        bool is_unknown =
            !strncmp(name, ".zdebug", strlen(".zdebug")) ||
            ((header->sh_flags & SHF_COMPRESSED) &&
             pread(file->fd, &compressed, sizeof(compressed), (off_t)header->sh_offset) < 0);
        if (is_unknown || compressed.ch_size > MAX_DWARF_BYTES || header->sh_size > MAX_DWARF_BYTES)
            return UINT64_MAX;
        total += compressed.ch_size;
    }
    return total;
}

/* libdw hands out strings without checking that they end within their section. */
static void terminate_strings(Elf *elf)
{
    static const char *const holders[] = {".debug_str", ".debug_line_str", ".debug_info"};
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));)
        for (size_t i = 0; i < ARRAY_SIZE(holders); i++) {
            Elf_Data *data =
                strstr(name_of(elf, section), holders[i]) ? elf_getdata(section, NULL) : NULL;
            if (data && data->d_buf && data->d_size)
                ((char *)data->d_buf)[data->d_size - 1] = 0;
        }
}

static bool read_dwarf(struct debug_file *file)
{
    uint64_t size = dwarf_bytes(file);
    if (size > MAX_DWARF_BYTES)
        debug(DEBUG_SYMBOLS, "more than %d MiB of DWARF is left unread", MAX_DWARF_BYTES >> 20);
    else if (size)
        file->dwarf = dwarf_begin_elf(file->elf, DWARF_C_READ, NULL);
    if (file->dwarf)
        terminate_strings(file->elf);
    return file->dwarf;
}

/* Left to itself, libdw would open whatever path the file names, even a FIFO. */
static void attach_shared_part(const struct image *image, struct debug_file *file)
{
    const char *name;
    struct identity wanted = {0};
    wanted.build_id_size = dwelf_dwarf_gnu_debugaltlink(file->dwarf, &name, &wanted.build_id);
    if (wanted.build_id_size <= 0)
        return;
    file->shared = find_by_build_id(image, &wanted);
    if (!file->shared)
        file->shared = find_by_name(image, name, &wanted);
    if (file->shared && read_dwarf(file->shared) &&
        !dwelf_dwarf_gnu_debugaltlink(file->shared->dwarf, &name, &wanted.build_id)) {
        dwarf_setalt(file->dwarf, file->shared->dwarf);
    } else {
        dwarf_end(file->dwarf);
        file->dwarf = NULL;
    }
}

static struct debug_file *find_separate(const struct image *image, Elf *elf)
{
    struct identity wanted = {0};
    wanted.build_id_size = dwelf_elf_gnu_build_id(elf, &wanted.build_id);
    const char *link = dwelf_elf_gnu_debuglink(elf, &wanted.checksum);
    struct debug_file *file = find_by_build_id(image, &wanted);
    return file || !link ? file : find_by_name(image, link, &wanted);
}

struct debug_file *debug_file__find(const struct image *image)
{
    struct debug_file *file = open_file(fcntl(image->fd, F_DUPFD_CLOEXEC, 0), image->path);
    if (file && !read_dwarf(file)) {
        struct debug_file *own = file;
        file = find_separate(image, own->elf);
        debug_file__close(own);
        if (file)
            read_dwarf(file);
    }
    if (file && file->dwarf)
        attach_shared_part(image, file);
    return file;
}
