#include "base/table.h"

#include "base/alloc.h"

static uint64_t mix(uint64_t x)
{
    x = (x ^ (x >> 32)) * 0xd6e8feb86659fd93U;
    x = (x ^ (x >> 32)) * 0xd6e8feb86659fd93U;
    return x ^ (x >> 32);
}

static void grow(struct table *table)
{
    struct table old = *table;
    table->capacity = old.capacity ? 2 * old.capacity : 16;
    table->slots = xcalloc(table->capacity, sizeof(*table->slots));
    table_each (slot, &old)
        *table__find(table, slot->a, slot->b) = *slot;
    free(old.slots);
}

void *table__put(struct table *table, uint64_t a, uint64_t b, void *value)
{
    if (2 * table->count >= table->capacity)
        grow(table);
    struct table_slot *slot = table__find(table, a, b);
    void *old = slot->value;
    table->count += !old;
    *slot = (struct table_slot){a, b, value};
    return old;
}

void *table__remove(struct table *table, uint64_t a, uint64_t b)
{
    struct table_slot *found = table->count ? table__find(table, a, b) : NULL;
    if (!found || !found->value)
        return NULL;
    void *old = found->value;
    size_t mask = table->capacity - 1, hole = (size_t)(found - table->slots);
    /* Later keys move back over the hole, so that lookups need no tombstones. */
    for (size_t at = (hole + 1) & mask; table->slots[at].value; at = (at + 1) & mask) {
        size_t wanted = table__home(table, table->slots[at].a, table->slots[at].b);
        if (((at - wanted) & mask) >= ((at - hole) & mask)) {
            table->slots[hole] = table->slots[at];
            hole = at;
        }
    }
    table->slots[hole].value = NULL;
    table->count--;
    return old;
}

struct table_slot *table__next(const struct table *table, struct table_slot *slot)
{
    for (size_t at = slot ? (size_t)(slot - table->slots) + 1 : 0; at < table->capacity; at++)
        if (table->slots[at].value)
            return &table->slots[at];
    return NULL;
}

void table__free(struct table *table, void (*free_value)(void *))
{
    if (free_value)
        table_each (slot, table)
            free_value(slot->value);
    free(table->slots);
    *table = (struct table){0};
}

uint64_t hash_bytes(const void *bytes, size_t size)
{
    const unsigned char *at = bytes;
    uint64_t hash = size, word;
    for (; size >= sizeof(word); at += sizeof(word), size -= sizeof(word)) {
        memcpy(&word, at, sizeof(word));
        hash = mix(hash ^ word) + 1;
    }
    if (!size)
        return hash;
    for (word = 0; size--;)
        word = word << 8 | at[size];
    return mix(hash ^ word) + 1;
}

struct named {
    const char *name;
    void *value;
};

/* Names with one hash are told apart by the key's second number, counted up from 0. */
static struct named *find_name(const struct name_table *table, const char *name, uint64_t hash,
                               uint64_t *rank)
{
    for (*rank = 0;; ++*rank) {
        struct named *entry = table__get(&table->by_hash, hash, *rank);
        if (!entry || !strcmp(entry->name, name))
            return entry;
    }
}

void *name_table__get(const struct name_table *table, const char *name)
{
    uint64_t rank;
    struct named *entry = find_name(table, name, hash_text(name), &rank);
    return entry ? entry->value : NULL;
}

void *name_table__put(struct name_table *table, const char *name, void *value)
{
    uint64_t rank, hash = hash_text(name);
    struct named *entry = find_name(table, name, hash, &rank);
    if (!entry) {
        entry = xcalloc(1, sizeof(*entry));
        table__put(&table->by_hash, hash, rank, entry);
    }
    void *old = entry->value;
    *entry = (struct named){name, value};
    return old;
}

void name_table__free(struct name_table *table, void (*free_value)(void *))
{
    if (free_value)
        table_each (slot, &table->by_hash)
            free_value(((struct named *)slot->value)->value);
    table__free(&table->by_hash, free);
}
