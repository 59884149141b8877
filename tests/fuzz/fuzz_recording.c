/* The input is a stream of records, so that checksums and compression do not stand in the way. A
 * second start record begins a second recording, which is merged with the first. */
#include "../unit/recording_exercise.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

struct halves {
    struct buffer streams[2];
    size_t starts;
};

static void sort_record(void *context, const struct gt_header *record)
{
    struct halves *halves = context;
    halves->starts += record->kind == RECORD_START;
    buffer__add(&halves->streams[halves->starts > 1], record, record->size);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct buffer input = {0};
    struct halves halves = {0};
    buffer__add(&input, data, size);
    each_record(&input, (struct record_sink){sort_record, &halves});
    int fds[2];
    for (size_t i = 0; i < ARRAY_SIZE(fds); i++)
        fds[i] = record_stream(&halves.streams[i]);
    replay_through_all_outputs(fds, halves.starts > 1 ? 2 : 1);
    for (size_t i = 0; i < ARRAY_SIZE(fds); i++) {
        close(fds[i]);
        buffer__free(&halves.streams[i]);
    }
    buffer__free(&input);
    return 0;
}
