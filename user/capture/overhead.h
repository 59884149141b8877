/* Adds up what the probes have cost the program, by function and as a delay. */
#pragma once

#include "capture/delay.h"
#include "capture/probe_set.h"

struct probe_usage {
    uint64_t calls, cost_ns;
    uint64_t timed_calls, timed_ns; /* those with no other inside them, and how long they ran */
    /* What a call has lately cost beyond one in a hot loop, and from how many gt_pace records. */
    int32_t excess_ns, paces;
};

typedef VEC(struct probe_usage) usage_list; /* by probe, as far as the last that was called */

struct overhead {
    const struct probe_registry *registry;
    const struct probe_costs *costs;
    usage_list usage;
    struct delay delay;
    uint64_t latest_ns; /* of the calls so far */
    struct latest_call {
        uint32_t probe, cost_ns;
        uint64_t sequence, time_ns;
    } latest_calls[256];                 /* by thread id */
    uint64_t looked_ns, looked_delay_ns; /* see overhead__recent_share */
};

void overhead__take(struct overhead *overhead, const struct gt_header *record);
/* Every few seconds, the share of that time which went to the probes. In between, 0. */
double overhead__recent_share(struct overhead *overhead, uint64_t now_ns);
/* Adds the functions that cost most to a list such as "a, b". */
void overhead__name_costliest(const struct overhead *overhead, struct buffer *names);
void overhead__free(struct overhead *overhead);

static inline struct probe_usage usage_list__at(const usage_list *list, uint32_t probe)
{
    return probe < list->count ? list->items[probe] : (struct probe_usage){0};
}
