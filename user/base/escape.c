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

/* Whether is_plain holds for all eight bytes: a top bit is set by each way of failing it. */
static bool are_plain(uint64_t bytes)
{
    const uint64_t ones = 0x0101010101010101U;
    uint64_t out_of_range = bytes | (bytes - ones * ' ') | (bytes + ones);
    uint64_t special = ((bytes ^ ones * '"') - ones) | ((bytes ^ ones * '\\') - ones);
    return !((out_of_range | special) & ones * 0x80);
}

/* Copies up to the first character that needs a closer look. Returns how many bytes that was. */
static inline size_t copy_plain(struct buffer *out, const char *text, size_t size)
{
    char *room = buffer__room(out, size);
    size_t count = 0;
    /* The last word overlaps the one before it. */
    for (uint64_t word; size >= sizeof(word) && count < size;) {
        size_t at = count + sizeof(word) <= size ? count : size - sizeof(word);
        memcpy(&word, text + at, sizeof(word));
        if (!are_plain(word))
            break;
        memcpy(room + at, &word, sizeof(word));
        count = at + sizeof(word);
    }
    for (; count < size && is_plain(text[count]); count++)
        room[count] = text[count];
    out->size += count;
    return count;
}

static inline void escape(struct buffer *out, const char *text, size_t size, enum style style)
{
    if (style != BARE)
        buffer__char(out, '"');
    for (size_t at = 0; at < size;) {
        at += copy_plain(out, text + at, size - at);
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
