#include "symbols/address_space.h"

#include <errno.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/diag.h"
#include "symbols/mappings.h"

static void close_image(void *image)
{
    image__close(image);
}

void image_cache__free(struct image_cache *cache)
{
    table__free(&cache->by_inode, close_image);
}

/* Every 64-bit process has the same vDSO, so a copy of this one's serves. */
static int open_vdso(struct error *error)
{
    mapping_list own = {0};
    mappings__read_with_vdso(&own, getpid());
    int fd = memfd_create("vdso", MFD_CLOEXEC);
    bool is_copied = false;
    vec_each (mapping, &own)
        if (!mapping->inode && fd >= 0)
            is_copied = write(fd, (const void *)mapping->start, mapping->end - mapping->start) > 0;
    mappings__free(&own);
    if (is_copied)
        return fd;
    if (fd >= 0)
        close(fd);
    return error__set(error, -ENOENT, "cannot copy the vDSO");
}

/* An inode's number is not reused while the image holds it open. */
static struct image *image_of(struct image_cache *cache, const struct mapping *mapping, pid_t pid)
{
    struct image *image = table__get(&cache->by_inode, mapping->device, mapping->inode);
    if (image)
        return image;
    struct error error;
    char root[32];
    snprintf(root, sizeof(root), "/proc/%d/root", pid);
    int fd = mapping->inode ? mapping__open(mapping, pid, &error) : open_vdso(&error);
    if (fd < 0 || image__open(&image, fd, mapping->path, root, &error)) {
        debug(DEBUG_SYMBOLS, "%s", error.text);
        return NULL;
    }
    table__put(&cache->by_inode, mapping->device, mapping->inode, image);
    return image;
}

int address_space__refresh(struct address_space *space, struct image_cache *cache, pid_t pid)
{
    mapping_list mappings = {0};
    int result = mappings__read_with_vdso(&mappings, pid);
    if (result || !mappings.count) {
        mappings__free(&mappings);
        return result ? result : -ESRCH;
    }
    space->code.count = 0;
    vec_each (mapping, &mappings) {
        struct image *image = image_of(cache, mapping, pid);
        uint64_t linked;
        if (image && elf_file__address_of_mapping(image->elf, mapping->offset,
                                                  mapping->end - mapping->start, &linked))
            vec_push(&space->code, (struct loaded_code){mapping->start, mapping->end,
                                                        mapping->start - linked, image});
    }
    mappings__free(&mappings);
    return 0;
}

void address_space__free(struct address_space *space)
{
    vec_free(&space->code);
}

static int compare_with_code(const void *key, const void *item)
{
    const uint64_t *address = key;
    const struct loaded_code *code = item;
    return *address < code->start ? -1 : *address >= code->end;
}

struct image *address_space__code_at(const struct address_space *space, uint64_t address,
                                     uint64_t *linked)
{
    if (!space->code.count)
        return NULL;
    const struct loaded_code *code =
        bsearch(&address, space->code.items, space->code.count, sizeof(*code), compare_with_code);
    if (!code)
        return NULL;
    *linked = address - code->bias;
    return code->image;
}

struct image *address_space__image_at(const struct address_space *space, uint64_t address,
                                      uint64_t *linked)
{
    for (size_t i = 0; i < space->code.count; i++) {
        const struct loaded_code *code = &space->code.items[i];
        if (elf_file__occupies(code->image->elf, address - code->bias)) {
            *linked = address - code->bias;
            return code->image;
        }
    }
    return NULL;
}
