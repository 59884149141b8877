#include "base/escape.h"

#include <stdbool.h>

enum style {
    BARE,
    QUOTED,
    JSON,
};

/* The length of the UTF-8 sequence at `text`, or 0 if it is malformed. */
static size_t decode_utf8(const unsigned char *text, size_t size, uint32_t *code)
{
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    *code = text[0];
    if (text[0] < 0x80)
        return 1;
    size_t length = text[0] >= 0xf0 ? 4 : text[0] >= 0xe0 ? 3 : 2;
    if (text[0] < 0xc0 || text[0] >= 0xf8 || length > size)
        return 0;
    *code &= 0x7fU >> length;
    for (size_t i = 1; i < length; i++) {
        if ((text[i] & 0xc0) != 0x80)
            return 0;
        *code = *code << 6 | (text[i] & 0x3f);
    }
    bool surrogate = *code >= 0xd800 && *code <= 0xdfff;
    return *code < smallest[length] || *code > 0x10ffff || surrogate ? 0 : length;
}

static bool steers_display(uint32_t code)
{
    return code < 0x20 || (code >= 0x7f && code <= 0x9f) || code == 0x61c || code == 0x200e ||
           code == 0x200f || (code >= 0x2028 && code <= 0x202e) ||
           (code >= 0x2066 && code <= 0x2069);
}

/* Returns how many bytes it consumed. */
static size_t escape_character(struct buffer *out, const char *text, size_t size, enum style style)
{
    uint32_t code;
    size_t length = decode_utf8((const unsigned char *)text, size, &code);
    if (!length) {
        buffer__printf(out, style == JSON ? "\\\\x%02x" : "\\x%02x", (unsigned char)text[0]);
        return 1;
    }
    if (code == '\n' || code == '\t' || code == '\r') {
        buffer__text(out, code == '\n' ? "\\n" : code == '\t' ? "\\t" : "\\r");
    } else if (steers_display(code)) {
        buffer__printf(out, style == JSON || code > 0x7f ? "\\u%04x" : "\\x%02x", code);
    } else {
        if (style != BARE && (code == '"' || code == '\\'))
            buffer__char(out, '\\');
        buffer__add(out, text, length);
    }
    return length;
}

static bool is_plain(char c)
{
    return c >= ' ' && c <= '~' && c != '"' && c != '\\';
}

static void escape(struct buffer *out, const char *text, size_t size, enum style style)
{
    if (style != BARE)
        buffer__char(out, '"');
    for (size_t at = 0; at < size;) {
        size_t start = at;
        while (at < size && is_plain(text[at]))
            at++;
        buffer__add(out, text + start, at - start);
        if (at < size)
            at += escape_character(out, text + at, size - at, style);
    }
    if (style != BARE)
        buffer__char(out, '"');
}

void escape__terminal(struct buffer *out, const char *text, size_t size)
{
    escape(out, text, size, BARE);
}

void escape__quoted(struct buffer *out, const char *text, size_t size)
{
    escape(out, text, size, QUOTED);
}

void escape__json(struct buffer *out, const char *text, size_t size)
{
    escape(out, text, size, JSON);
}
