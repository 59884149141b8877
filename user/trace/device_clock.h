/* Maps a device's clock to the trace's. A device time that was read between two host times bounds
 * the offset from both sides. The offset moves only as far as the latest bounds force it to, so it
 * closes in on the truth, and follows a clock that drifts or jumps. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct device_clock {
    bool is_set;
    uint64_t offset; /* modulo 2^64 */
};

struct clock_reading {
    uint64_t device_ns;
    uint64_t earliest_ns, latest_ns; /* when it was read */
    bool is_near_latest;             /* else nearer the earliest */
};

void device_clock__learn(struct device_clock *clock, struct clock_reading reading);
/* For an interval that had ended by `now_ns`. False if nothing is known, or it does not fit. */
bool device_clock__place(struct device_clock *clock, uint64_t started, uint64_t ended,
                         uint64_t now_ns, uint64_t *start_ns);
