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
