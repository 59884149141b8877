/* Hands records to another thread, so that a slow or blocked output never holds up the recording.
 * When too many are waiting, calls are left out and counted as lost. */
#pragma once

#include "record/records.h"

struct relay;

/* On its own thread it gives records to `sink`, and calls `rest` with the sink's context after each
 * batch. NULL if no thread can be started. */
struct relay *relay__new(struct record_sink sink, void (*rest)(void *context));
void relay__take(struct relay *relay, const struct gt_header *record);
/* Passes on what has been taken. */
void relay__flush(struct relay *relay);
/* Whether all of it has been dealt with, after waiting up to `timeout_ms`. */
bool relay__drain(struct relay *relay, unsigned timeout_ms);
/* Waits for the rest. */
void relay__free(struct relay *relay);
