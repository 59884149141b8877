/* Allocation that cannot fail, and growable arrays. Running out of memory ends the tracer,
 * which leaves the target running. */
#pragma once

#include <stddef.h>
#include <stdlib.h>

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
#define PRINTF_LIKE(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))

void out_of_memory(void) __attribute__((noreturn));
void *xmalloc(size_t size) __attribute__((returns_nonnull));
void *xcalloc(size_t count, size_t size) __attribute__((returns_nonnull));
void *xrealloc(void *memory, size_t size) __attribute__((returns_nonnull));
void *xmemdup(const void *memory, size_t size) __attribute__((returns_nonnull));
char *xstrdup(const char *text) __attribute__((returns_nonnull));
char *xstrndup(const char *text, size_t length) __attribute__((returns_nonnull));
char *xasprintf(const char *format, ...) PRINTF_LIKE(1) __attribute__((returns_nonnull));

/* A zeroed VEC is empty. Pushing may move the items. */
#define VEC(type)        \
    struct {             \
        type *items;     \
        size_t count;    \
        size_t capacity; \
    }

void *vec__grow(void *items, size_t *capacity, size_t item_size) __attribute__((returns_nonnull));

static inline __attribute__((returns_nonnull)) void *vec__room(void *items, size_t count,
                                                               size_t *capacity, size_t item_size)
{
    return items && count < *capacity ? items : vec__grow(items, capacity, item_size);
}

#define vec_push(vec, ...)                                                                  \
    do {                                                                                    \
        (vec)->items =                                                                      \
            vec__room((vec)->items, (vec)->count, &(vec)->capacity, sizeof(*(vec)->items)); \
        (vec)->items[(vec)->count] = (__VA_ARGS__);                                         \
        (vec)->count++;                                                                     \
    } while (0)

/* An initializer that takes over the room of `vec`, but none of its items. */
#define VEC_EMPTIED(vec)                 \
    {                                    \
        (vec)->items, 0, (vec)->capacity \
    }

/* `item` points to each item in turn. */
#define vec_each(item, vec)                              \
    for (__typeof__(*(vec)->items) *item = (vec)->items; \
         item && item < (vec)->items + (vec)->count; item++)

#define vec_sort(vec, compare)                                                 \
    do {                                                                       \
        if ((vec)->count > 1)                                                  \
            qsort((vec)->items, (vec)->count, sizeof(*(vec)->items), compare); \
    } while (0)

#define vec_free(vec)                       \
    do {                                    \
        free((void *)(vec)->items);         \
        (vec)->items = NULL;                \
        (vec)->count = (vec)->capacity = 0; \
    } while (0)

typedef VEC(const char *) string_list;

/* For qsort comparators. */
#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))
