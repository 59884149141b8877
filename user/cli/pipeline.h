/* The way from a live record to the recording and the outputs. */
#pragma once

#include <stdatomic.h>

#include "cli/archive.h"
#include "cli/outputs.h"
#include "cli/relay.h"
#include "trace/trace.h"

struct pipeline {
    struct destinations destinations;
    struct archive *archive; /* NULL if nothing is recorded */
    struct relay *relay;     /* NULL if the outputs run on the caller's thread */
    bool has_taken;
    uint64_t taken_ns;
    atomic_bool has_failed;

    /* With a relay, these are its thread's. */
    struct outputs outputs;
    struct trace *trace;
    int failure; /* from here on, records are ignored */
    struct error error;
};

/* What the outputs can be told to do while they run. */
enum output_command {
    OUTPUTS_GO_ON,
    OUTPUTS_SET_DEPTH,
    OUTPUTS_WRITE_TALLIES,
    OUTPUTS_FLUSH_TALLIES,
};

/* See destinations__open. Close the pipeline either way. */
int pipeline__open(struct pipeline *pipeline, const struct invocation *invocation,
                   struct error *error);
void pipeline__begin(struct pipeline *pipeline);
/* A record_sink's function, whose context is the pipeline. */
void pipeline__take(void *context, const struct gt_header *record);
/* Call often. Writes out what is buffered. False if the stream or an output has failed. */
bool pipeline__flush(struct pipeline *pipeline);
/* Notes `text` in the trace, and has the outputs obey. False if they are too busy to do so yet. */
bool pipeline__steer(struct pipeline *pipeline, const char *text, enum output_command command,
                     unsigned depth, const struct function_filter *filter);
/* Prints the summaries and closes the files. Returns the first failure. */
int pipeline__close(struct pipeline *pipeline, struct error *error);
