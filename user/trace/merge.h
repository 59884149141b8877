/* Replays any number of recordings as one trace, in order of time to the millisecond, holding one
 * chunk of each. Consecutive parts of a rotated recording join up into the stream that they were
 * cut from. */
#pragma once

#include "record/recording.h"
#include "trace/trace.h"

struct merge;

/* `filter`, if not NULL, hides the functions that it rejects. */
struct merge *merge__new(struct audience *audience, const struct function_filter *filter);
/* Takes the recording, even on failure. */
int merge__add(struct merge *merge, struct recording *recording, struct error *error);
/* After the last is added. Fails if one was given twice. The audience is told nothing yet. */
int merge__arrange(struct merge *merge, struct error *error);
/* Replays up to `records`. Returns 1 if there may be more, 0 at the end, or a negative errno if a
 * recording is damaged from here on; the others can still go on. */
int merge__step(struct merge *merge, unsigned records, struct error *error);
/* How much has been read, from 0 to 100, or -1 if some size is unknown. */
int merge__percent(const struct merge *merge);
void merge__finish(struct merge *merge);
const struct probes *merge__probes(const struct merge *merge);
/* Free the audience first. */
void merge__free(struct merge *merge);
