/* A call's arguments and result as the annotations `args` and `ret` of the open event. */
#pragma once

#include "output/perfetto_stream.h"
#include "trace/call.h"

/* `scratch` is any buffer. */
void perfetto_values__add(struct perfetto_stream *stream, const struct call *call,
                          struct buffer *scratch);
