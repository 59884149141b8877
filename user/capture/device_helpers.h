/* The libraries that --device offers to a command's runtimes, through capture/injection.h. */
#pragma once

#include "capture/images.h"

/* At the end: notes why a runtime that was used has no device times. */
void device_helpers__explain(struct session *session, const struct images *images);
/* These are probed whichever libraries the user has named. */
bool device_helpers__include(const char *soname);
