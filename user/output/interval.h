/* --interval: a summary of each span of the trace's time. Each replaces the last on a screen of its
 * own, and follows it anywhere else. */
#pragma once

#include "output/formats.h"

struct interval;

/* The audience owns it. Add the summary of the whole trace after it. */
struct interval *interval__add(struct audience *audience, const struct output_settings *settings,
                               bool has_screen);
/* Prints what has happened since the last one ended. */
void interval__end(struct interval *interval, uint64_t now_ns);
