/* Turns a stream of records, live or replayed, into calls and notes for an audience. */
#pragma once

#include "trace/audience.h"
#include "trace/definitions.h"

struct trace;

/* For a stream that has its audience to itself. */
struct trace *trace__new(struct audience *audience);
/* For a live trace, whose filter has chosen the probes but cannot know the markers' names. */
void trace__filter_markers(struct trace *trace, const struct function_filter *filter);
/* The record is untrusted. On failure, the error says what is wrong with the stream. */
int trace__take(struct trace *trace, const struct gt_header *record, struct error *error);
/* Ends what is still open, and tells the audience that all is over. */
void trace__finish(struct trace *trace);
/* Free the audience first. */
void trace__free(struct trace *trace);

/* A stream's place among several that share an audience, which the caller starts and finishes. */
struct trace_place {
    struct definitions *definitions;
    const struct trace_info *info; /* its counters are those that calls will show */
    unsigned stream;
    uint64_t offset_ns;
};

struct trace *trace__new_merged(struct audience *audience, const struct trace_place *place);
/* Ends what is still open. Returns false if the stream was cut short. */
bool trace__end(struct trace *trace);

struct nesting;
/* The processes and calls that are open now. */
const struct nesting *trace__nesting(const struct trace *trace);
