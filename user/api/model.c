#include "api/model.h"

#include <string.h>

static const char *const channel_names[API_CHANNELS] = {
    [API_CHANNEL_LAUNCH] = "launch", [API_CHANNEL_COPY] = "copy",
    [API_CHANNEL_MEMORY] = "memory", [API_CHANNEL_SYNC] = "sync",
    [API_CHANNEL_SOLVER] = "solver", [API_CHANNEL_COMM] = "comm",
    [API_CHANNEL_SETUP] = "setup",   [API_CHANNEL_QUERY] = "query",
    [API_CHANNEL_MARKER] = "marker", [API_CHANNEL_OTHER] = "other",
};

const char *api_channel__name(enum api_channel channel)
{
    return channel_names[channel];
}

bool api_channel__parse(const char *name, enum api_channel *channel)
{
    for (int i = 0; i < API_CHANNELS; i++) {
        if (!strcmp(name, channel_names[i])) {
            *channel = (enum api_channel)i;
            return true;
        }
    }
    return false;
}

const char *api_type__constant_name(const struct api_type *type, int64_t value)
{
    for (size_t i = 0; i < type->constant_count; i++)
        if (type->constants[i].value == value)
            return type->constants[i].name;
    return NULL;
}

bool api_type__is_integral(const struct api_type *type)
{
    return type->kind != API_VOID && type->kind != API_FLOAT && type->kind != API_ARRAY &&
           type->kind != API_STRUCT;
}

int64_t api_type__extend(const struct api_type *type, uint64_t bits)
{
    if (type->size == 0 || type->size >= sizeof(bits))
        return (int64_t)bits;
    unsigned spare = 64 - 8 * type->size;
    return type->is_signed ? (int64_t)(bits << spare) >> spare : (int64_t)(bits << spare >> spare);
}
