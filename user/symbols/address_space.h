/* Which image lies where in one process. It stays usable after the process has gone. */
#pragma once

#include <sys/types.h>

#include "base/table.h"
#include "symbols/image.h"

/* Owns the images, so that processes share them. Each holds a descriptor. Zeroed, it is empty. */
struct image_cache {
    struct table by_inode;
};

void image_cache__free(struct image_cache *cache);

struct loaded_code {
    uint64_t start, end;
    uint64_t bias; /* an address in the process, less the address as linked */
    struct image *image;
};

/* Zeroed, it is empty. */
struct address_space {
    VEC(struct loaded_code) code; /* by address */
};

/* Reads the process's mappings anew, as is due when an address is not found. Files that cannot be
 * opened are left out. Returns a negative errno and changes nothing if the process has gone. */
int address_space__refresh(struct address_space *space, struct image_cache *cache, pid_t pid);
void address_space__free(struct address_space *space);

/* The image whose code holds `address`, and the address as linked; or NULL. */
struct image *address_space__code_at(const struct address_space *space, uint64_t address,
                                     uint64_t *linked);
/* The same for code or data, more slowly. */
struct image *address_space__image_at(const struct address_space *space, uint64_t address,
                                      uint64_t *linked);
