/* Appends fields in the Protocol Buffers wire format. */
#pragma once

#include "base/buffer.h"

/* Also for enums, booleans and, cast, signed integers. */
void protobuf__number(struct buffer *out, unsigned field, uint64_t number);
void protobuf__fixed64(struct buffer *out, unsigned field, uint64_t bits);
/* Text from anywhere. A string must be UTF-8, so it is escaped as for a terminal. */
void protobuf__text(struct buffer *out, unsigned field, const char *text, size_t size);

static inline void protobuf__string(struct buffer *out, unsigned field, const char *text)
{
    protobuf__text(out, field, text, strlen(text));
}

/* What is appended between these two is the field's contents. They nest. */
size_t protobuf__open(struct buffer *out, unsigned field);
void protobuf__close(struct buffer *out, size_t opened);
