/* What probes cost on this machine, measured by putting the real programs on stubs of our own. */
#pragma once

#include "capture/links.h"
#include "capture/selection.h"

struct session;

/* In nanoseconds a call. */
struct probe_costs {
    bool is_measured;
    uint32_t entry; /* on an emulated instruction, with no reads */
    uint32_t step;  /* more, on an instruction that is single-stepped */
    uint32_t kernel_return, ret, read, page_in;
};

/* `drain` empties the ring and discards what was in it. Appends the links, to be closed with the
 * rest. Leaves the costs unmeasured if this process may not map code. */
void probe_costs__measure(struct probe_costs *costs, struct session *session, fd_list *links,
                          void (*drain)(void *context), void *context);
uint32_t probe_costs__of(const struct probe_costs *costs, const struct chosen_function *chosen);
