/* What probes cost on this machine, measured by putting the real programs on stubs of our own. */
#pragma once

#include "capture/links.h"
#include "capture/selection.h"

struct ring;
struct session;

/* In nanoseconds a call. */
struct probe_costs {
    bool is_measured;
    uint32_t entry; /* on an emulated instruction, with no reads */
    uint32_t step;  /* more, on an instruction that is single-stepped */
    uint32_t kernel_return, ret, read, page_in;
    uint32_t stretch, stack; /* what a gt_pace says in a hot loop */
};

/* Appends the links, to be closed with the rest. Leaves the costs unmeasured if this process may
 * not map code. */
void probe_costs__measure(struct probe_costs *costs, struct session *session, struct ring *ring,
                          fd_list *links);
uint32_t probe_costs__of(const struct probe_costs *costs, const struct chosen_function *chosen);
/* How much more than in a hot loop the call with this pace cost. It can be less. */
int64_t probe_costs__excess(const struct probe_costs *costs, const struct gt_pace *pace);
