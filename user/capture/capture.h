/* A live capture: loads the BPF programs, finds and probes the libraries, launches the command if
 * there is one, and turns all that into one stream of records. */
#pragma once

#include "api/catalog.h"
#include "capture/launch.h"
#include "capture/settings.h"
#include "record/records.h"

struct capture;

struct capture_inputs {
    const struct capture_settings *settings;
    const struct invoker *invoker;
    const struct inherited_state *inherited;
    struct api_catalog *catalog;
    struct launch *launch; /* prepared, or NULL if there is no command */
    struct record_sink sink;
};

/* When this succeeds the probes are live, and a command waits for launch__release. The sink gets
 * nothing before the first capture__read. */
int capture__start(struct capture **started, const struct capture_inputs *inputs,
                   struct error *error);
/* Waits a moment, though no longer than `patience_ns`, and delivers what has come. False once
 * nothing is left to trace. */
bool capture__read(struct capture *capture, uint64_t patience_ns);
/* While paused the probes stay on, and calls that were open still end. */
void capture__pause(struct capture *capture, bool paused);
/* Probes what this filter chooses from now on. Its globs must outlive the capture. */
int capture__refilter(struct capture *capture, const struct function_filter *filter,
                      struct error *error);
/* Stops recording calls at once. Safe in a signal handler. */
void capture__halt(struct capture *capture);
/* Halts, and delivers the rest of the stream. */
void capture__finish(struct capture *capture);
/* Returns quickly; the kernel is rid of the last probes a little later. */
void capture__free(struct capture *capture);
