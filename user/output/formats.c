#include "output/formats.h"

const struct output_format output_formats[] = {
    {.name = "text", .add = tree__add, .add_tally = summary__add},
    {.name = "summary", .add_tally = summary__add},
    {.name = "jsonl", .add = jsonl__add},
    {.name = "bench", .add = bench__add},
    {.name = "profile", .add_tally = profile__add},
    {.name = "perfetto", .add = perfetto__add, .is_binary = true},
    {.name = "folded", .add = folded__add},
    {.name = "projections", .add = projections__add, .suffix = ".sts"},
    {0},
};

const struct output_format *output_format__find(const char *name, size_t length)
{
    for (const struct output_format *format = output_formats; format->name; format++)
        if (strlen(format->name) == length && !strncmp(format->name, name, length))
            return format;
    return NULL;
}
