/* The JSON lines on device time, which docs/device-time.md describes. */
#pragma once

#include "trace/device.h"

/* Appends one object, but for its closing brace. */
void json_device__add(struct buffer *out, const struct device_news *news);
