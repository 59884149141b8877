/* How much correlation may remember, over all processes, so that no trace can exhaust memory. */
#pragma once

#include "trace/audience.h"

enum bound {
    BOUND_KERNELS,
    BOUND_NAME_BYTES,
    BOUND_HANDLES,
    BOUND_EVENTS,
    BOUND_PENDING,
    BOUND_RECORDED,
    BOUND_BLOCKS,
    BOUND_SITES,
    BOUNDS,
};

struct bounds {
    size_t used[BOUNDS];
    unsigned reached, told; /* a bit for each */
};

bool bounds__has_room(const struct bounds *bounds, enum bound bound, size_t amount);
/* False, and a note is due, if there is no room. */
bool bounds__take(struct bounds *bounds, enum bound bound, size_t amount);

static inline void bounds__give(struct bounds *bounds, enum bound bound, size_t amount)
{
    bounds->used[bound] -= amount;
}

static inline void bounds__reach(struct bounds *bounds, enum bound bound)
{
    bounds->reached |= 1U << bound;
}

/* Says once for each bound that was reached what is incomplete from now on. */
void bounds__tell(struct bounds *bounds, struct audience *audience, uint64_t now_ns);
