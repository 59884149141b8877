/* A marker on one line: [range] and * mark, each with what it carries. */
#pragma once

#include "trace/call.h"

void marker_text__add(struct buffer *out, const struct call *call);
