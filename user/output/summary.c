#include "output/summary.h"

void summary__add(struct audience *audience, const struct output_settings *settings)
{
    summary_calls__add(audience, settings);
    summary_ranks__add(audience, settings);
    summary_kernels__add(audience, settings);
    summary_solvers__add(audience, settings);
    summary_copies__add(audience, settings);
    summary_device_time__add(audience, settings);
    summary_devices__add(audience, settings);
    summary_memory__add(audience, settings);
    summary_samples__add(audience, settings);
    summary_errors__add(audience, settings);
    summary_in_flight__add(audience, settings);
}
