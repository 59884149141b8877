/* The output formats. Each is an observer of the trace that writes to one stream. */
#pragma once

#include "base/writer.h"
#include "trace/audience.h"

struct output_settings {
    struct writer *writer; /* stays the caller's, who flushes it */
    const struct call_filter *filter;
    const char *weight; /* --weight, or NULL */
    /* Like open(2), with the invoking user's rights; returns a negative errno on failure. */
    int (*open_file)(const void *opener, const char *path, int flags);
    const void *opener;
    bool uses_colour;
    bool shares_stderr; /* so it need not repeat the diagnostics */
};

/* Adds one or more observers. */
typedef void output_adder(struct audience *audience, const struct output_settings *settings);

/* Either function may be NULL. */
struct output_format {
    const char *name;
    output_adder *add;
    output_adder *add_tally; /* those that only add up: see output/tally.h */
    bool is_binary;
    const char *suffix; /* it writes several files: its path is a prefix, and this ends the first */
};

/* The list ends with a NULL name. */
extern const struct output_format output_formats[];

/* NULL if there is no such format. */
const struct output_format *output_format__find(const char *name, size_t length);

void tree__add(struct audience *audience, const struct output_settings *settings);
void summary__add(struct audience *audience, const struct output_settings *settings);
void jsonl__add(struct audience *audience, const struct output_settings *settings);
void bench__add(struct audience *audience, const struct output_settings *settings);
void profile__add(struct audience *audience, const struct output_settings *settings);
void perfetto__add(struct audience *audience, const struct output_settings *settings);
void folded__add(struct audience *audience, const struct output_settings *settings);
void projections__add(struct audience *audience, const struct output_settings *settings);

/* Notes and the closing line, on stderr. Add it last. `writers` are flushed before each line, so
 * that a terminal shows things in order. */
typedef VEC(struct writer *) writer_list;
void diagnostics__add(struct audience *audience, const writer_list *writers, bool is_replay);
