/* A run of whole records that waits in memory, as it is or packed as in a recording. */
#pragma once

#include <stdalign.h>

#include "record/records.h"

struct batch {
    struct batch *next; /* its holder's to use */
    size_t size;        /* of the records */
    size_t packed_size; /* 0 if they are not packed */
    alignas(uint64_t) char bytes[];
};

/* A copy of the records, to be given to free(). */
struct batch *batch__new(const struct buffer *records, bool packs);
void batch__give(const struct batch *batch, struct record_sink sink);
