/* Writes a stream of records to a recording. */
#pragma once

#include "base/writer.h"
#include "record/records.h"

struct recorder;

/* `file` stays the caller's, who checks it for failure and closes it after recorder__free. */
struct recorder *recorder__new(struct writer *file);
void recorder__add(struct recorder *recorder, const struct gt_header *record);
/* Ends the chunk, so that everything added so far survives the tracer's death. */
void recorder__flush(struct recorder *recorder);
/* Of the file so far. */
uint64_t recorder__size(const struct recorder *recorder);
void recorder__free(struct recorder *recorder);
