/* A growable run of bytes, for building text and records. A zeroed buffer is empty. */
#pragma once

#include <stdint.h>
#include <string.h>

#include "base/alloc.h"

struct buffer {
    char *bytes;
    size_t size, capacity;
};

void buffer__grow(struct buffer *buffer, size_t extra);

/* Room for `extra` more bytes. The caller adds what it wrote to `size`. */
static inline char *buffer__room(struct buffer *buffer, size_t extra)
{
    if (__builtin_expect(buffer->capacity - buffer->size <= extra, 0))
        buffer__grow(buffer, extra);
    return buffer->bytes + buffer->size;
}

/* After writing into the room up to `end`. */
static inline void buffer__end_at(struct buffer *buffer, const char *end)
{
    buffer->size = (size_t)(end - buffer->bytes);
}

static inline void buffer__add(struct buffer *buffer, const void *bytes, size_t size)
{
    if (!size)
        return;
    char *room = buffer__room(buffer, size);
    buffer->size += size;
    memcpy(room, bytes, size);
}

static inline void buffer__text(struct buffer *buffer, const char *text)
{
    buffer__add(buffer, text, strlen(text));
}

static inline void buffer__char(struct buffer *buffer, char c)
{
    buffer__add(buffer, &c, 1);
}

#define MAX_DECIMAL_DIGITS 20
/* spell_decimal, without its shortcut. */
size_t spell_digits(char *digits, uint64_t number);

/* Writes no NUL. Returns how many digits there are. */
static inline size_t spell_decimal(char *digits, uint64_t number)
{
    if (number >= 10)
        return spell_digits(digits, number);
    *digits = (char)('0' + number);
    return 1;
}

static inline void buffer__unsigned(struct buffer *buffer, uint64_t number)
{
    size_t count = spell_decimal(buffer__room(buffer, MAX_DECIMAL_DIGITS), number);
    buffer->size += count;
}

void buffer__fill(struct buffer *buffer, char c, size_t count);
void buffer__signed(struct buffer *buffer, int64_t number);
/* With a leading 0x. */
void buffer__hex(struct buffer *buffer, uint64_t number);
void buffer__printf(struct buffer *buffer, const char *format, ...) PRINTF_LIKE(2);
/* The contents as a C string, valid until the next change. */
char *buffer__string(struct buffer *buffer);
/* Appends a file's contents. Returns 0, -EFBIG past `limit` bytes, or another negative errno. */
int buffer__read_file(struct buffer *buffer, const char *path, size_t limit);
void buffer__free(struct buffer *buffer);
