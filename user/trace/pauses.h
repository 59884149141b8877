/* The program's own pause and resume. Calls that begin in between are followed, but not shown. */
#pragma once

#include "trace/nesting.h"

struct pause {
    bool is_on;
    uint64_t since_ns, hidden;
};

/* Of one process. Zeroed, nothing is paused. */
struct pauses {
    struct pause whole;
    struct table threads; /* by tid, and only those that are paused */
};

/* For a call of a function with the role pause or resume, as it begins. */
void pauses__take(struct nesting *nesting, const struct call *call, uint32_t tid);
/* A resume may have been dropped, and showing too much is the lesser fault. */
void pauses__take_loss(struct nesting *nesting, struct process *process, uint32_t tid);
/* Whether what the thread begins now is hidden. If so, it is counted. */
bool pauses__hide(struct pauses *pauses, uint32_t tid);
