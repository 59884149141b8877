/* The JSON fields that correlation adds to a call. */
#pragma once

#include "trace/call.h"

/* Each field starts with a comma. */
void json_work__add(struct buffer *out, const struct call *call);
