#include "record/batch.h"

#include <zstd.h>

#include "record/format.h"

static struct batch *copy_of(const void *bytes, size_t size, size_t packed_size)
{
    size_t stored = packed_size ? packed_size : size;
    struct batch *batch = xmalloc(sizeof(*batch) + stored);
    *batch = (struct batch){.size = size, .packed_size = packed_size};
    memcpy(batch->bytes, bytes, stored);
    return batch;
}

struct batch *batch__new(const struct buffer *records, bool packs)
{
    size_t size = records->size;
    if (!packs)
        return copy_of(records->bytes, size, 0);
    char *differences = xmalloc(2 * size), *frame = differences + size;
    chunk__subtract((void *)differences, (const void *)records->bytes, size);
    size_t packed_size = ZSTD_compress(frame, size, differences, size, CHUNK_COMPRESSION_LEVEL);
    struct batch *batch = ZSTD_isError(packed_size) ? copy_of(records->bytes, size, 0)
                                                    : copy_of(frame, size, packed_size);
    free(differences);
    return batch;
}

void batch__give(const struct batch *batch, struct record_sink sink)
{
    if (!batch->packed_size) {
        record_sink__give(sink, batch->bytes, batch->size);
        return;
    }
    void *records = xmalloc(batch->size);
    /* The frame is our own, so only an allocation can fail. */
    if (ZSTD_decompress(records, batch->size, batch->bytes, batch->packed_size) != batch->size ||
        !chunk__restore(records, batch->size))
        out_of_memory();
    record_sink__give(sink, records, batch->size);
    free(records);
}
