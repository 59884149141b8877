#include "record/format.h"

/* A record's first word (size, kind, flags, epoch) is stored as it is. With the first word of the
 * entry or exit before, it chooses the earlier record to subtract. */
struct predictor {
    const uint64_t *earlier[256];
    uint64_t previous_shape;
};

static const uint64_t *predict(struct predictor *predictor, const uint64_t *record)
{
    uint64_t shape = record[0];
    uint8_t kind = (uint8_t)(shape >> 32);
    if (kind != GT_RECORD_ENTRY && kind != GT_RECORD_EXIT)
        return NULL;
    size_t slot = ((shape + 31 * predictor->previous_shape) * 0x9e3779b97f4a7c15U) >> 56;
    const uint64_t *earlier = predictor->earlier[slot];
    predictor->earlier[slot] = record;
    predictor->previous_shape = shape;
    return earlier && earlier[0] == shape ? earlier : NULL;
}

static uint32_t size_of(const uint64_t *record)
{
    return (uint32_t)record[0];
}

void chunk__subtract(uint64_t *differences, const uint64_t *records, size_t bytes)
{
    struct predictor predictor = {0};
    for (size_t at = 0, words; at < bytes / 8; at += words) {
        const uint64_t *record = records + at, *earlier = predict(&predictor, record);
        words = size_of(record) / 8;
        differences[at] = record[0];
        for (size_t i = 1; i < words; i++)
            differences[at + i] = record[i] - (earlier ? earlier[i] : 0);
    }
}

bool chunk__restore(uint64_t *records, size_t bytes)
{
    struct predictor predictor = {0};
    for (size_t at = 0, words; at < bytes / 8; at += words) {
        uint64_t *record = records + at;
        uint32_t size = size_of(record);
        if (size < sizeof(struct gt_header) || size % 8 || size > bytes - 8 * at)
            return false;
        words = size / 8;
        const uint64_t *earlier = predict(&predictor, record);
        for (size_t i = 1; earlier && i < words; i++)
            record[i] += earlier[i];
    }
    return bytes % 8 == 0;
}
