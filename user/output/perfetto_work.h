/* What correlation adds to a timeline: kernel names, arrows from work to its wait, and memory. */
#pragma once

#include "output/perfetto_tracks.h"

/* These two add to the events that begin and end the call's slice. */
void perfetto_work__begin(struct perfetto_stream *stream, const struct call *call);
void perfetto_work__end(struct perfetto_stream *stream, const struct call *call);
/* For every call, shown or not. */
void perfetto_work__count_memory(struct perfetto_tracks *tracks, const struct call *call);
