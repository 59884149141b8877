/* Everything after the ring, shared by live tracing and `report`: the files that were asked for,
 * and the way from a record to them. */
#pragma once

#include "cli/commands.h"
#include "record/recorder.h"
#include "trace/trace.h"

struct pipeline {
    const struct invocation *invocation;
    VEC(struct destination *) destinations;
    writer_list writers;
    struct audience audience;
    struct trace *trace;
    struct recorder *recorder;
    uint64_t recorded_ns;
    bool has_begun;
    int failure; /* from here on, records are ignored */
    struct error error;
};

/* Opens the files but changes none yet, so that a run that fails to start destroys nothing. None
 * may be the file that `input_fd` (or -1) reads. Close the pipeline either way. */
int pipeline__open(struct pipeline *pipeline, const struct invocation *invocation, int input_fd,
                   struct error *error);
void pipeline__begin(struct pipeline *pipeline);
/* A record_sink's function. */
void pipeline__take(void *pipeline, const struct gt_header *record);
/* Writes out what is buffered. False if the stream or an output has failed. */
bool pipeline__flush(struct pipeline *pipeline);
/* Prints the summaries and closes the files. Returns the first failure. */
int pipeline__close(struct pipeline *pipeline, struct error *error);
