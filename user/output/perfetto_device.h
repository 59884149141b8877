/* A track for each queue, with the work that ran on it. */
#pragma once

#include "output/perfetto_tracks.h"
#include "trace/device.h"

/* Apart from the flow that leads from the same call to its wait. */
#define PERFETTO_DEVICE_FLOW(call_id) ((call_id) | UINT64_C(1) << 62)

void perfetto_device__add(struct perfetto_tracks *tracks, const struct device_news *news,
                          struct buffer *scratch);
