/* The perf events that are counted for each call. */
#pragma once

#include <linux/perf_event.h>

#include "abi.h"
#include "base/error.h"
#include "capture/links.h"

struct counter {
    char *name; /* as the user spelled it */
    struct perf_event_attr attributes;
};

struct counter_set {
    struct counter counters[GT_MAX_COUNTERS];
    size_t count;
    bool is_default;
    /* Why the default hardware events gave way to software ones, or NULL. */
    const char *fallback_reason;
};

/* Adds a comma-separated list of names, or nothing for "none". */
int counter_set__parse(struct counter_set *set, const char *list, struct error *error);
/* Cycles and instructions if they count here, else software events, else none. */
void counter_set__choose_default(struct counter_set *set);
/* Opens each counter on each online CPU, into the BPF map. Appends the descriptors. */
int counter_set__open(const struct counter_set *set, int map, fd_list *events, struct error *error);
void counter_set__free(struct counter_set *set);
