/* How counters are laid out as columns of text. With cycles, instructions are shown as IPC. */
#pragma once

#include "base/units.h"
#include "trace/audience.h"

struct counter_column {
    struct short_text title;
    unsigned counter;
    int divisor; /* the counter that it is shown as a ratio to, or -1 */
    bool is_time;
};

struct counter_columns {
    struct counter_column columns[GT_MAX_COUNTERS];
    unsigned count;
};

void counter_columns__choose(struct counter_columns *columns, const struct trace_info *info);
/* "?" if `counts` is NULL. */
struct short_text counter_column__cell(const struct counter_column *column, const uint64_t *counts);
