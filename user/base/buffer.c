#include "base/buffer.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

void buffer__grow(struct buffer *buffer, size_t extra)
{
    buffer->capacity = 2 * (buffer->size + extra) + 32;
    buffer->bytes = xrealloc(buffer->bytes, buffer->capacity);
}

void buffer__fill(struct buffer *buffer, char c, size_t count)
{
    memset(buffer__room(buffer, count), c, count);
    buffer->size += count;
}

static size_t count_digits(uint64_t number)
{
    size_t count = 1;
    for (; number >= 10000; number /= 10000)
        count += 4;
    return count + (number >= 10) + (number >= 100) + (number >= 1000);
}

/* In place and two digits a step: JSON lines are mostly numbers. */
void buffer__unsigned(struct buffer *buffer, uint64_t number)
{
    size_t at = count_digits(number);
    char *digits = buffer__room(buffer, at);
    buffer->size += at;
    for (; at >= 2; at -= 2, number /= 100) {
        uint8_t pair = (uint8_t)(number % 100);
        digits[at - 1] = (char)('0' + pair % 10);
        digits[at - 2] = (char)('0' + pair / 10);
    }
    if (at)
        digits[0] = (char)('0' + number);
}

void buffer__signed(struct buffer *buffer, int64_t number)
{
    if (number < 0)
        buffer__char(buffer, '-');
    buffer__unsigned(buffer, number < 0 ? -(uint64_t)number : (uint64_t)number);
}

void buffer__hex(struct buffer *buffer, uint64_t number)
{
    size_t at = 2 + (size_t)(67 - __builtin_clzll(number | 1)) / 4;
    char *digits = buffer__room(buffer, at);
    buffer->size += at;
    digits[0] = '0';
    digits[1] = 'x';
    for (; at > 2; number >>= 4)
        digits[--at] = "0123456789abcdef"[number & 15];
}

void buffer__printf(struct buffer *buffer, const char *format, ...)
{
    for (size_t room = 128;;) {
        va_list arguments;
        va_start(arguments, format);
        int length = vsnprintf(buffer__room(buffer, room), room, format, arguments);
        va_end(arguments);
        if (length < 0)
            return;
        if ((size_t)length < room) {
            buffer->size += (size_t)length;
            return;
        }
        room = (size_t)length + 1;
    }
}

char *buffer__string(struct buffer *buffer)
{
    *buffer__room(buffer, 1) = '\0';
    return buffer->bytes;
}

int buffer__read_file(struct buffer *buffer, const char *path, size_t limit)
{
    const size_t step = 16384, start = buffer->size;
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    if (fd < 0)
        return -errno;
    int result = 0;
    while (!result) {
        ssize_t got = read(fd, buffer__room(buffer, step), step);
        if (got == 0)
            break;
        if (got > 0)
            buffer->size += (size_t)got;
        else if (errno != EINTR)
            result = -errno;
        if (buffer->size - start > limit)
            result = -EFBIG;
    }
    close(fd);
    return result;
}

void buffer__free(struct buffer *buffer)
{
    free(buffer->bytes);
    *buffer = (struct buffer){0};
}
