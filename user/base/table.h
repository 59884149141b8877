/* Hash tables of non-null pointers, keyed by two numbers or by a name. Zeroed, they are empty. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <string.h>

struct table_slot {
    uint64_t a, b;
    void *value;
};

struct table {
    struct table_slot *slots;
    size_t count, capacity;
};

/* Lookups are inline, and hash with one wide multiplication, since a call takes a dozen. */
static inline size_t table__home(const struct table *table, uint64_t a, uint64_t b)
{
    __uint128_t product = (__uint128_t)(a + b * 0xd6e8feb86659fd93U) * 0x9e3779b97f4a7c15U;
    return ((uint64_t)(product >> 64) ^ (uint64_t)product >> 32) & (table->capacity - 1);
}

/* The key's slot, or the empty one where it belongs. The table must have slots. */
static inline struct table_slot *table__find(const struct table *table, uint64_t a, uint64_t b)
{
    for (size_t at = table__home(table, a, b);; at = (at + 1) & (table->capacity - 1)) {
        struct table_slot *slot = &table->slots[at];
        if (!slot->value || (slot->a == a && slot->b == b))
            return slot;
    }
}

static inline void *table__get(const struct table *table, uint64_t a, uint64_t b)
{
    return table->count ? table__find(table, a, b)->value : NULL;
}

/* Both return the value that the key had, or NULL. */
void *table__put(struct table *table, uint64_t a, uint64_t b, void *value);
void *table__remove(struct table *table, uint64_t a, uint64_t b);
/* Calls `free_value`, unless it is NULL, on every value. */
void table__free(struct table *table, void (*free_value)(void *));

/* The first used slot after `slot`, or from the start if that is NULL. */
struct table_slot *table__next(const struct table *table, struct table_slot *slot);

/* In no particular order. The table must not change meanwhile. */
#define table_each(slot, table) \
    for (struct table_slot *slot = table__next(table, NULL); slot; slot = table__next(table, slot))

/* Names are not copied: each must outlive the table. */
struct name_table {
    struct table by_hash;
};

void *name_table__get(const struct name_table *table, const char *name);
void *name_table__put(struct name_table *table, const char *name, void *value);
void name_table__free(struct name_table *table, void (*free_value)(void *));

uint64_t hash_bytes(const void *bytes, size_t size);

static inline uint64_t hash_text(const char *text)
{
    return hash_bytes(text, strlen(text));
}
