/* Notes each NVIDIA GPU's name and memory, if NVML is installed. A sick GPU can hang NVML, so it is
 * asked on a thread of its own, which the tracer can leave behind. */
#pragma once

#include "capture/outbox.h"

struct nvml;

/* NULL in a static binary, which cannot load it. */
struct nvml *nvml__start(struct outbox *outbox);
/* Waits a moment for the answer, and notes if none came. Takes NULL too. */
void nvml__stop(struct nvml *nvml);
