#include "output/protobuf.h"

#include <endian.h>

#include "base/escape.h"

#define LONGEST_VARINT 10

enum wire_type {
    WIRE_VARINT,
    WIRE_FIXED64,
    WIRE_SIZED,
};

static size_t put_varint(char *bytes, uint64_t number)
{
    size_t size = 0;
    for (; number >= 0x80; number >>= 7)
        bytes[size++] = (char)(number | 0x80);
    bytes[size] = (char)number;
    return size + 1;
}

static void add_varint(struct buffer *out, uint64_t number)
{
    char *room = buffer__room(out, LONGEST_VARINT);
    out->size += put_varint(room, number);
}

void protobuf__number(struct buffer *out, unsigned field, uint64_t number)
{
    add_varint(out, field << 3 | WIRE_VARINT);
    add_varint(out, number);
}

void protobuf__fixed64(struct buffer *out, unsigned field, uint64_t bits)
{
    add_varint(out, field << 3 | WIRE_FIXED64);
    bits = htole64(bits);
    buffer__add(out, &bits, sizeof(bits));
}

void protobuf__text(struct buffer *out, unsigned field, const char *text, size_t size)
{
    size_t opened = protobuf__open(out, field);
    escape__terminal(out, text, size);
    protobuf__close(out, opened);
}

/* Most contents are short, so one byte is set aside for their length. */
size_t protobuf__open(struct buffer *out, unsigned field)
{
    add_varint(out, field << 3 | WIRE_SIZED);
    buffer__char(out, 0);
    return out->size;
}

void protobuf__close(struct buffer *out, size_t opened)
{
    char length[LONGEST_VARINT];
    size_t size = out->size - opened, extra = put_varint(length, size) - 1;
    if (extra) {
        buffer__fill(out, 0, extra);
        memmove(out->bytes + opened + extra, out->bytes + opened, size);
    }
    memcpy(out->bytes + opened - 1, length, extra + 1);
}
