/* The JSON fields that explain a call: its counters, its time off the CPU, and its callers. */
#pragma once

#include "trace/audience.h"

/* Each field starts with a comma. `counter_keys` has what goes before each counter's value. */
void json_causes__add(struct buffer *out, const struct call *call, const struct trace_info *info,
                      const struct buffer *counter_keys);
/* A whole line. */
void json_sample__add(struct buffer *out, const struct trace_sample *sample);
