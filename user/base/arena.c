#include "base/arena.h"

#include <stdalign.h>
#include <string.h>

#include "base/alloc.h"

#define BLOCK_BYTES ((size_t)32 * 1024)

struct arena_block {
    struct arena_block *older;
    size_t used, size;
    alignas(max_align_t) char bytes[];
};

void *arena__alloc(struct arena *arena, size_t size)
{
    size = (size + alignof(max_align_t) - 1) & ~(alignof(max_align_t) - 1);
    struct arena_block *block = arena->newest;
    if (!block || block->size - block->used < size) {
        size_t block_size = size > BLOCK_BYTES ? size : BLOCK_BYTES;
        block = xcalloc(1, sizeof(*block) + block_size);
        block->older = arena->newest;
        block->size = block_size;
        arena->newest = block;
        arena->total_bytes += block_size;
    }
    block->used += size;
    return block->bytes + block->used - size;
}

void *arena__copy(struct arena *arena, const void *memory, size_t size)
{
    void *copy = arena__alloc(arena, size);
    if (size)
        memcpy(copy, memory, size);
    return copy;
}

char *arena__text(struct arena *arena, const char *text, size_t length)
{
    char *copy = arena__alloc(arena, length + 1);
    if (length)
        memcpy(copy, text, length);
    return copy;
}

void arena__free(struct arena *arena)
{
    while (arena->newest) {
        struct arena_block *block = arena->newest;
        arena->newest = block->older;
        free(block);
    }
    arena->total_bytes = 0;
}
