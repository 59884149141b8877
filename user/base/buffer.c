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
    static const uint64_t powers[] = {1e0,  1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,  1e8,  1e9,
                                      1e10, 1e11, 1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18, 1e19};
    /* 1233 / 4096 is just under the logarithm of 2. */
    size_t fewest = (size_t)(64 - __builtin_clzll(number | 1)) * 1233 >> 12;
    return fewest + ((number | 1) >= powers[fewest]);
}

/* Two digits a step: JSON lines are mostly numbers. */
size_t spell_digits(char *digits, uint64_t number)
{
    static const char pairs[] = "00010203040506070809101112131415161718192021222324"
                                "25262728293031323334353637383940414243444546474849"
                                "50515253545556575859606162636465666768697071727374"
                                "75767778798081828384858687888990919293949596979899";
    size_t count = count_digits(number), at = count;
    for (; at > 2; at -= 2, number /= 100)
        memcpy(digits + at - 2, pairs + 2 * (number % 100), 2);
    if (at == 2)
        memcpy(digits, pairs + 2 * number, 2);
    else
        *digits = (char)('0' + number);
    return count;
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
