/* What changed between two runs, by function and by kernel. */
#pragma once

#include "output/formats.h"

enum run {
    RUN_BEFORE,
    RUN_AFTER,
};

struct comparison;

struct comparison *comparison__new(void);
/* Adds the observer that takes in one of the runs. The comparison outlives it. */
void comparison__observe(struct comparison *comparison, struct audience *audience, enum run run);
/* The largest change in time comes first. */
/* Why the run may lack calls, to follow its name, or NULL. */
const char *comparison__gap(const struct comparison *comparison, enum run run);
void comparison__print(struct comparison *comparison, struct buffer *out, bool uses_colour);
void comparison__print_json(struct comparison *comparison, struct buffer *out);
/* Names on stderr what grew by more than `percent`, and returns whether anything did. */
bool comparison__exceeds(struct comparison *comparison, double percent);
void comparison__free(struct comparison *comparison);
