/* Turns a stream of records, live or replayed, into calls and notes for an audience. */
#pragma once

#include "trace/audience.h"
#include "trace/probes.h"

struct trace;

/* `filter`, if not NULL, hides the functions that it rejects. */
struct trace *trace__new(struct audience *audience, const struct function_filter *filter);
/* The record is untrusted. On failure, the error says what is wrong with the stream. */
int trace__take(struct trace *trace, const struct gt_header *record, struct error *error);
/* Ends what is still open. A stream that had no end record was cut short. */
void trace__finish(struct trace *trace);
const struct probes *trace__probes(const struct trace *trace);
void trace__free(struct trace *trace);
