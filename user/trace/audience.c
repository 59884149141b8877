#include "trace/audience.h"

bool call_filter__passes(const struct call_filter *filter, const struct call *call,
                         uint64_t duration_ns)
{
    return (!filter->depth || call->depth < filter->depth) &&
           (!filter->errors_only || call->failed) && duration_ns >= filter->min_duration_ns;
}

void audience__free(struct audience *audience)
{
    vec_each (each, &audience->observers)
        (*each)->ops->free(*each);
    vec_free(&audience->observers);
}
