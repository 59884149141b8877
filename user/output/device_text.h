/* What a piece of work on a device is called, in tables and pictures. */
#pragma once

#include "trace/device.h"

/* Each appends a kernel's name, "copy host → device", or the like. */
void device_text__add_interval(struct buffer *out, const struct device_interval *interval);
void device_text__add_share(struct buffer *out, const struct device_share *share);
