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

void buffer__unsigned(struct buffer *buffer, uint64_t number)
{
    char digits[20];
    size_t at = sizeof(digits);
    do {
        digits[--at] = (char)('0' + number % 10);
        number /= 10;
    } while (number);
    buffer__add(buffer, digits + at, sizeof(digits) - at);
}

void buffer__signed(struct buffer *buffer, int64_t number)
{
    if (number < 0)
        buffer__char(buffer, '-');
    buffer__unsigned(buffer, number < 0 ? -(uint64_t)number : (uint64_t)number);
}

void buffer__hex(struct buffer *buffer, uint64_t number)
{
    char digits[18];
    size_t at = sizeof(digits);
    do {
        digits[--at] = "0123456789abcdef"[number & 15];
        number >>= 4;
    } while (number);
    digits[--at] = 'x';
    digits[--at] = '0';
    buffer__add(buffer, digits + at, sizeof(digits) - at);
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
