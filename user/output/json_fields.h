/* A JSON value after a prefix that is written as it is, such as `,"pid":`. Inline, so that the
 * prefix's length is a constant. */
#pragma once

#include <stdbool.h>

#include "base/escape.h"

static inline void json__string(struct buffer *out, const char *prefix, const char *text)
{
    buffer__text(out, prefix);
    escape__json(out, text, strlen(text));
}

static inline void json__number(struct buffer *out, const char *prefix, uint64_t number)
{
    buffer__text(out, prefix);
    buffer__unsigned(out, number);
}

static inline void json__optional(struct buffer *out, const char *prefix, bool is_known,
                                  uint64_t number)
{
    buffer__text(out, prefix);
    if (is_known)
        buffer__unsigned(out, number);
    else
        buffer__text(out, "null");
}

static inline void json__hex(struct buffer *out, const char *prefix, uint64_t number)
{
    buffer__text(out, prefix);
    buffer__char(out, '"');
    buffer__hex(out, number);
    buffer__char(out, '"');
}
