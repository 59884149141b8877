/* A recording's framing, shared by its writer and reader. docs/recordings.md describes it. */
#pragma once

#include <stdbool.h>

#include "record/records.h"

#define RECORDING_MAGIC "GPUTRACE"
#define RECORDING_VERSION 1
#define CHUNK_MAGIC 0x4b4e4843 /* "CHNK" */
#define CHUNK_COMPRESSION_LEVEL 1
#define CHUNK_USUAL_BYTES ((uint32_t)256 << 10)
#define CHUNK_MAX_BYTES (CHUNK_USUAL_BYTES + RECORD_MAX_BYTES)

struct recording_header {
    char magic[8];
    uint32_t version;
    uint32_t zero;
};

/* Followed by one zstd frame of whole records. */
struct chunk_header {
    uint32_t magic;
    uint32_t stored_bytes;
    uint32_t record_bytes;
    uint32_t crc32; /* of the frame */
};

/* Loops repeat their calls with few changes, so each entry and exit is stored as its difference
 * from an earlier one like it in the chunk, which compresses several times better. */
void chunk__subtract(uint64_t *differences, const uint64_t *records, size_t bytes);
/* The reverse, in place. False if the records do not fill the chunk exactly. */
bool chunk__restore(uint64_t *records, size_t bytes);
