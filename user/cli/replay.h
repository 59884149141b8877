/* Replays recordings for an audience, with progress on a terminal. Both print their own errors. */
#pragma once

#include "cli/outputs.h"
#include "trace/merge.h"

/* `paths` ends with NULL and must outlive the merge; "-" is stdin. NULL on failure. */
struct merge *replay__open(struct audience *audience, const struct function_filter *filter,
                           char *const *paths);
/* Runs to the end and finishes the audience. Returns the exit status. */
int replay__run(struct merge *merge, struct outputs *outputs, bool may_show_progress);
