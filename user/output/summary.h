/* The summary is a run of sections. Each is an observer that prints one table when it is told that
 * the trace has finished, or nothing if it has nothing to say. */
#pragma once

#include "output/formats.h"

void summary_calls__add(struct audience *audience, const struct output_settings *settings);
void summary_ranks__add(struct audience *audience, const struct output_settings *settings);
void summary_kernels__add(struct audience *audience, const struct output_settings *settings);
void summary_solvers__add(struct audience *audience, const struct output_settings *settings);
void summary_copies__add(struct audience *audience, const struct output_settings *settings);
void summary_device_time__add(struct audience *audience, const struct output_settings *settings);
void summary_devices__add(struct audience *audience, const struct output_settings *settings);
void summary_memory__add(struct audience *audience, const struct output_settings *settings);
void summary_samples__add(struct audience *audience, const struct output_settings *settings);
void summary_errors__add(struct audience *audience, const struct output_settings *settings);
void summary_in_flight__add(struct audience *audience, const struct output_settings *settings);
