/* Replays untrusted bytes through every output, for the property tests and the fuzzer. */
#pragma once

#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

#include "output/formats.h"
#include "record/recorder.h"
#include "trace/correlation.h"
#include "trace/device.h"
#include "trace/merge.h"

/* Gives each record in `stream`, after making its size one that a chunk could hold. */
static inline void each_record(struct buffer *stream, struct record_sink sink)
{
    for (size_t at = 0; stream->size - at >= sizeof(struct gt_header);) {
        struct gt_header *record = (void *)(stream->bytes + at);
        size_t size = record->size < stream->size - at ? record->size : stream->size - at;
        record->size = (uint32_t)(size < sizeof(*record) ? sizeof(*record) : size & ~(size_t)7);
        at += record->size;
        sink.take(sink.context, record);
    }
}

static inline void add_to_recorder(void *recorder, const struct gt_header *record)
{
    recorder__add(recorder, record);
}

/* A file in memory, which the caller closes. */
static inline int record_stream(struct buffer *stream)
{
    struct writer file = {.fd = memfd_create("recording", MFD_CLOEXEC), .name = "memory"};
    struct recorder *recorder = recorder__new(&file);
    each_record(stream, (struct record_sink){add_to_recorder, recorder});
    recorder__free(recorder);
    buffer__free(&file.buffer);
    return file.fd;
}

/* Frees the audience. Returns how many of the files were refused or found damaged. */
static inline int replay_files(struct audience *audience, const int *fds, size_t count)
{
    struct merge *merge = merge__new(audience, NULL);
    struct error error;
    int failures = 0, result;
    for (size_t i = 0; i < count; i++) {
        struct recording *recording;
        lseek(fds[i], 0, SEEK_SET);
        failures += recording__open(&recording, fds[i], "memory", &error) ||
                    merge__add(merge, recording, &error);
    }
    if (merge__arrange(merge, &error)) {
        failures++;
    } else {
        while ((result = merge__step(merge, 100, &error)) != 0)
            failures += result < 0;
        merge__finish(merge);
    }
    audience__free(audience);
    merge__free(merge);
    return failures;
}

static inline int replay_through_all_outputs(const int *fds, size_t count)
{
    struct audience audience = {0};
    struct writer nowhere = {.fd = -1, .name = "nowhere", .failure = EBADF};
    struct output_settings settings = {.writer = &nowhere, .filter = &audience.filter};
    correlation__add(&audience);
    device_time__add(&audience);
    for (const struct output_format *format = output_formats; format->name; format++) {
        if (format->add)
            format->add(&audience, &settings);
        if (format->add_tally)
            format->add_tally(&audience, &settings);
    }
    int failures = replay_files(&audience, fds, count);
    buffer__free(&nowhere.buffer);
    return failures;
}
