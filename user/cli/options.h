/* The command line, parsed and checked. */
#pragma once

#include "capture/settings.h"
#include "output/formats.h"

enum command {
    COMMAND_TRACE,
    COMMAND_REPORT,
    COMMAND_LIST,
    COMMAND_DOCTOR,
    COMMAND_DIFF,
    COMMAND_CTL,
    COMMAND_HELP,
    COMMAND_VERSION,
};

struct output_request {
    const struct output_format *format; /* NULL: the one that --format gives */
    const char *path;                   /* "-" is stdout */
};

struct options {
    enum command command;
    struct capture_settings capture;
    struct call_filter shown;
    string_list api_files;
    const struct output_format *format; /* NULL if none was asked for */
    VEC(struct output_request) outputs;
    const char *weight;
    const char *recording;
    uint64_t rotate_bytes, kept_parts; /* 0 for no rotation, and for all */
    uint64_t duration_ns, interval_ns;
    bool keep_root, lists_events;
    bool has_threshold;
    double threshold;    /* a percentage */
    char *const *files;  /* the recordings to report; the list ends with NULL */
    char *request;       /* for ctl, whose tracers are capture.pids */
    char *default_words; /* GPUTRACE_OPTIONS, which the rest may point into */
};

/* `defaults` is GPUTRACE_OPTIONS, or NULL. Any failure is bad usage. Free the options either way.
 */
int options__parse(struct options *options, char **argv, const char *defaults, struct error *error);
/* For `list` and `diff`, which have only text besides. */
bool options__want_json(const struct options *options);
void options__free(struct options *options);
