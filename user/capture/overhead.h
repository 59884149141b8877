/* Adds up what the probes have cost the program, and under --budget says which must come off.
 * Threads pay side by side, so in each short span the one that paid most sets the delay. */
#pragma once

#include "capture/probe_set.h"

struct probe_usage {
    uint64_t cost_ns;
    /* Since the budget last had its full credit. */
    uint64_t recent_calls, recent_cost_ns, timed_calls, timed_ns;
    /* What a call has lately cost beyond one in a hot loop, and from how many gt_pace records. */
    int32_t excess_ns, paces;
};

struct overhead {
    const struct probe_registry *registry;
    const struct probe_costs *costs;
    double budget; /* a fraction; 0 for none */
    uint64_t delay_ns;

    VEC(struct probe_usage) usage; /* by probe */
    uint64_t span_start_ns;
    struct payer {
        uint64_t paid_ns;
        uint32_t last_cost_ns, open_probe;
        uint64_t open_sequence, open_since_ns;
    } payers[256]; /* by thread id; the few that share a slot overstate the delay */
    uint64_t span_delay_ns;

    uint64_t looked_ns, looked_delay_ns; /* see overhead__recent_share */

    double credit_ns;
    uint64_t credited_ns, charged_ns, recent_since_ns, ignored_until_ns;
};

void overhead__take(struct overhead *overhead, const struct gt_header *record);
uint64_t overhead__delay_ns(const struct overhead *overhead);
/* Every few seconds, the share of that time which went to the probes. In between, 0. */
double overhead__recent_share(struct overhead *overhead, uint64_t now_ns);
/* Adds the functions that cost most to a list such as "a, b". */
void overhead__name_costliest(const struct overhead *overhead, struct buffer *names);

typedef VEC(uint32_t) probe_list;

/* If the budget is spent, appends the probes to take off: polls, then the shortest and hottest. */
void overhead__choose_victims(struct overhead *overhead, uint64_t now_ns, probe_list *victims);
/* The calls until now were made under the old probes, and say nothing of the new. */
void overhead__restart(struct overhead *overhead, uint64_t now_ns);
void overhead__free(struct overhead *overhead);
