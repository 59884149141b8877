/* Text from a target stays text: it cannot steer a terminal or break out of a JSON string. */
#pragma once

#include "base/buffer.h"

/* Control characters, direction overrides and bytes that are not UTF-8 become \n or \xNN. */
void escape__terminal(struct buffer *out, const char *text, size_t size);
/* The same between double quotes, with quotes and backslashes escaped too. */
void escape__quoted(struct buffer *out, const char *text, size_t size);
/* A JSON string with its quotes. A byte that is not UTF-8 becomes the four characters \xNN. */
void escape__json(struct buffer *out, const char *text, size_t size);

/* escape__terminal for a C string. */
static inline void escape__name(struct buffer *out, const char *name)
{
    escape__terminal(out, name, strlen(name));
}
