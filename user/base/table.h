/* Hash tables of non-null pointers, keyed by two numbers or by a name. Zeroed, they are empty. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct table_slot {
    uint64_t a, b;
    void *value;
};

struct table {
    struct table_slot *slots;
    size_t count, capacity;
};

void *table__get(const struct table *table, uint64_t a, uint64_t b);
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
