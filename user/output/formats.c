#include "output/formats.h"

static void add_text(struct audience *audience, const struct output_settings *settings)
{
    tree__add(audience, settings);
    summary__add(audience, settings);
}

const struct output_format output_formats[] = {
    {"text", add_text},      {"summary", summary__add},         {"jsonl", jsonl__add},
    {"bench", bench__add},   {"profile", profile__add},         {"perfetto", perfetto__add},
    {"folded", folded__add}, {"projections", projections__add}, {NULL, NULL},
};

const struct output_format *output_format__find(const char *name, size_t length)
{
    for (const struct output_format *format = output_formats; format->name; format++)
        if (strlen(format->name) == length && !strncmp(format->name, name, length))
            return format;
    return NULL;
}
