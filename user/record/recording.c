#include "record/recording.h"

#include <errno.h>
#include <inttypes.h>
#include <unistd.h>
#include <zlib.h>
#include <zstd.h>

#include "record/format.h"

struct recording {
    int fd;
    const char *name;
    uint64_t bytes_read;
    struct buffer records;
    size_t next;
};

/* Returns 1 if all of it was there, and 0 if the file ended first. */
static int read_whole(struct recording *recording, void *bytes, size_t size, struct error *error)
{
    for (size_t at = 0; at < size;) {
        ssize_t got = read(recording->fd, (char *)bytes + at, size - at);
        if (got == 0)
            return 0;
        if (got < 0 && errno != EINTR)
            return error__set(error, -errno, "cannot read %s: %s", recording->name,
                              strerror(errno));
        if (got > 0) {
            at += (size_t)got;
            recording->bytes_read += (size_t)got;
        }
    }
    return 1;
}

int recording__open(struct recording **recording, int fd, const char *name, struct error *error)
{
    struct recording opened = {.fd = fd, .name = name};
    struct recording_header header;
    int result = read_whole(&opened, &header, sizeof(header), error);
    if (result < 0)
        return result;
    if (!result || memcmp(header.magic, RECORDING_MAGIC, sizeof(header.magic)) != 0)
        return error__set(error, -EBADMSG, "%s is %s; make one with gputrace -w FILE", name,
                          opened.bytes_read ? "not a gputrace recording"
                                            : "empty, not a gputrace recording");
    if (header.version != RECORDING_VERSION)
        return error__set(error, -EBADMSG,
                          "%s has recording format version %u, and this gputrace reads %d; "
                          "use a newer gputrace",
                          name, header.version, RECORDING_VERSION);
    *recording = xmemdup(&opened, sizeof(opened));
    return 0;
}

/* Returns what is wrong with the chunk, or NULL. */
static const char *unpack(struct recording *recording, const struct chunk_header *header,
                          const void *frame)
{
    if (crc32_z(0, frame, header->stored_bytes) != header->crc32)
        return "fails its checksum";
    void *records = buffer__room(&recording->records, header->record_bytes);
    if (ZSTD_decompress(records, header->record_bytes, frame, header->stored_bytes) !=
        header->record_bytes)
        return "does not decompress";
    if (!chunk__restore(records, header->record_bytes))
        return "holds a record of an impossible size";
    recording->records.size = header->record_bytes;
    return NULL;
}

static int read_chunk(struct recording *recording, struct error *error)
{
    uint64_t start = recording->bytes_read;
    struct chunk_header header;
    recording->records.size = recording->next = 0;
    int result = read_whole(recording, &header, sizeof(header), error);
    if (result <= 0)
        return result;

    const char *fault = NULL;
    if (header.magic != CHUNK_MAGIC) {
        fault = "has no header";
    } else if (header.record_bytes > CHUNK_MAX_BYTES ||
               header.stored_bytes > ZSTD_compressBound(CHUNK_MAX_BYTES)) {
        fault = "is over the size limit";
    } else {
        void *frame = xmalloc(header.stored_bytes);
        result = read_whole(recording, frame, header.stored_bytes, error);
        if (result > 0)
            fault = unpack(recording, &header, frame);
        free(frame);
    }
    if (!fault)
        return result;
    return error__set(error, -EBADMSG,
                      "%s is damaged: the chunk at byte %" PRIu64
                      " %s; only what comes before it was replayed",
                      recording->name, start, fault);
}

int recording__next(struct recording *recording, const struct gt_header **record,
                    struct error *error)
{
    while (recording->next == recording->records.size) {
        int result = read_chunk(recording, error);
        if (result <= 0)
            return result;
    }
    *record = (const void *)(recording->records.bytes + recording->next);
    recording->next += (*record)->size;
    return 1;
}

void recording__close(struct recording *recording)
{
    if (recording)
        buffer__free(&recording->records);
    free(recording);
}
