#include "record/recorder.h"

#include <errno.h>
#include <zlib.h>
#include <zstd.h>

#include "base/diag.h"
#include "record/format.h"

struct recorder {
    struct writer *file;
    ZSTD_CCtx *compressor;
    struct buffer records, differences;
    uint64_t size;
};

struct recorder *recorder__new(struct writer *file)
{
    struct recorder *recorder = xcalloc(1, sizeof(*recorder));
    recorder->file = file;
    recorder->compressor = ZSTD_createCCtx();
    struct recording_header header = {.version = RECORDING_VERSION};
    memcpy(header.magic, RECORDING_MAGIC, sizeof(header.magic));
    buffer__add(&file->buffer, &header, sizeof(header));
    writer__flush(file);
    return recorder;
}

void recorder__add(struct recorder *recorder, const struct gt_header *record)
{
    buffer__add(&recorder->records, record, record->size);
    if (recorder->records.size >= CHUNK_USUAL_BYTES)
        recorder__flush(recorder);
}

void recorder__flush(struct recorder *recorder)
{
    size_t bytes = recorder->records.size;
    if (!bytes)
        return;
    recorder->records.size = 0;
    void *differences = buffer__room(&recorder->differences, bytes);
    chunk__subtract(differences, (const void *)recorder->records.bytes, bytes);

    struct buffer *out = &recorder->file->buffer;
    size_t bound = ZSTD_compressBound(bytes);
    char *chunk = buffer__room(out, sizeof(struct chunk_header) + bound);
    char *frame = chunk + sizeof(struct chunk_header);
    size_t stored = recorder->compressor
                        ? ZSTD_compressCCtx(recorder->compressor, frame, bound, differences, bytes,
                                            CHUNK_COMPRESSION_LEVEL)
                        : 0;
    if (!stored || ZSTD_isError(stored)) {
        recorder->file->failure = ENOMEM;
        return;
    }
    struct chunk_header header = {CHUNK_MAGIC, (uint32_t)stored, (uint32_t)bytes,
                                  (uint32_t)crc32_z(0, (const Bytef *)frame, stored)};
    memcpy(chunk, &header, sizeof(header));
    out->size += sizeof(header) + stored;
    recorder->size += sizeof(header) + stored;
    writer__flush(recorder->file);
    debug(DEBUG_RECORD, "chunk of %zu bytes stored in %zu", bytes, stored);
}

uint64_t recorder__size(const struct recorder *recorder)
{
    return sizeof(struct recording_header) + recorder->size;
}

void recorder__free(struct recorder *recorder)
{
    if (!recorder)
        return;
    recorder__flush(recorder);
    ZSTD_freeCCtx(recorder->compressor);
    buffer__free(&recorder->records);
    buffer__free(&recorder->differences);
    free(recorder);
}
