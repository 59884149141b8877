/* What to capture, as the command line asked. */
#pragma once

#include "api/filter.h"
#include "capture/counters.h"
#include "capture/procfs.h"

#define DEFAULT_RING_BYTES ((uint64_t)32 << 20)

enum returns_mode {
    RETURNS_AUTO,
    RETURNS_SAFE,
    RETURNS_NONE,
};

/* With neither pids nor a command, every process that uses the named libraries is traced. */
struct capture_settings {
    pid_list pids;
    char *const *command;
    string_list libraries;
    struct function_filter filter;
    enum returns_mode returns;
    bool no_children, no_hold;
    bool has_counters; /* else the default ones are used */
    struct counter_set counters;
    struct sampling sampling;
    bool resources, device, stacks;
    double budget; /* the slowdown allowed, as a fraction; 0 for any */
    uint64_t ring_bytes;
};

static inline bool capture_settings__trace_everyone(const struct capture_settings *settings)
{
    return !settings->pids.count && !settings->command;
}
