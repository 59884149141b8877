/* Many small allocations that are freed together. A zeroed arena is empty. */
#pragma once

#include <stddef.h>

struct arena {
    struct arena_block *newest;
    size_t total_bytes;
};

/* The memory is zeroed and aligned for any type. */
void *arena__alloc(struct arena *arena, size_t size) __attribute__((returns_nonnull));
void *arena__copy(struct arena *arena, const void *memory, size_t size);
char *arena__text(struct arena *arena, const char *text, size_t length);
void arena__free(struct arena *arena);
