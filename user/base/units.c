#include "base/units.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "base/alloc.h"

struct unit {
    const char *name;
    double scale;
};

static bool parse_scaled(const char *text, const struct unit *units, size_t count, uint64_t *value)
{
    size_t digits = strspn(text, "0123456789.");
    char *end;
    double number = strtod(text, &end);
    if (!digits || end != text + digits)
        return false;
    end += *end == ' ';
    for (size_t i = 0; i < count; i++) {
        if (!strcasecmp(end, units[i].name) && number * units[i].scale < 0x1p62) {
            *value = (uint64_t)(number * units[i].scale + 0.5);
            return true;
        }
    }
    return false;
}

bool units__parse_time(const char *text, uint64_t *ns)
{
    static const struct unit units[] = {{"ns", 1},    {"us", 1e3},  {"µs", 1e3}, {"ms", 1e6},
                                        {"s", 1e9},   {"", 1e9},    {"m", 6e10}, {"min", 6e10},
                                        {"h", 36e11}, {"d", 864e11}};
    return parse_scaled(text, units, ARRAY_SIZE(units), ns);
}

bool units__parse_size(const char *text, uint64_t *bytes)
{
    static const struct unit units[] = {{"", 1},        {"B", 1},        {"K", 0x1p10},
                                        {"KB", 0x1p10}, {"KiB", 0x1p10}, {"M", 0x1p20},
                                        {"MB", 0x1p20}, {"MiB", 0x1p20}, {"G", 0x1p30},
                                        {"GB", 0x1p30}, {"GiB", 0x1p30}};
    return parse_scaled(text, units, ARRAY_SIZE(units), bytes);
}

/* Three or four digits in the largest unit that fits; the first unit has no fraction. */
static struct short_text scaled(uint64_t value, double step, const char *const *names, size_t count)
{
    struct short_text out;
    double number = (double)value;
    size_t unit = 0;
    for (; unit + 1 < count && number >= step - 0.5; unit++)
        number /= step;
    int decimals = !unit || number >= 99.95 ? 0 : number >= 9.995 ? 1 : 2;
    snprintf(out.text, sizeof(out.text), "%.*f%s", decimals, number, names[unit]);
    return out;
}

struct short_text units__time(uint64_t ns)
{
    static const char *const names[] = {"ns", "us", "ms", "s"};
    return scaled(ns, 1000, names, ARRAY_SIZE(names));
}

struct short_text units__rounded(uint64_t count)
{
    static const char *const names[] = {"", "k", "M", "G", "T", "P", "E"};
    return scaled(count, 1000, names, ARRAY_SIZE(names));
}

struct short_text units__size(uint64_t bytes)
{
    static const char *const names[] = {" B", " KiB", " MiB", " GiB", " TiB", " PiB", " EiB"};
    size_t unit = 0;
    uint64_t whole = bytes;
    for (; whole && whole % 1024 == 0; whole /= 1024)
        unit++;
    if (whole >= 1024)
        return scaled(bytes, 1024, names, ARRAY_SIZE(names));
    struct short_text out;
    snprintf(out.text, sizeof(out.text), "%" PRIu64 "%s", whole, names[unit]);
    return out;
}

struct short_text units__plain(uint64_t count)
{
    struct short_text out;
    snprintf(out.text, sizeof(out.text), "%" PRIu64, count);
    return out;
}

struct short_text units__grouped(uint64_t count)
{
    struct short_text out = {0};
    char digits[24];
    int length = snprintf(digits, sizeof(digits), "%" PRIu64, count);
    for (int i = 0, at = 0; i < length; i++) {
        if (i && (length - i) % 3 == 0)
            out.text[at++] = ',';
        out.text[at++] = digits[i];
    }
    return out;
}

uint64_t clock_ns(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * NS_PER_S + (uint64_t)now.tv_nsec;
}
