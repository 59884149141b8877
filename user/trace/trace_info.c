#include "trace/trace_info.h"

void trace_info__read(struct trace_info *info, const struct gt_header *start)
{
    static const struct gt_header blank = {.size = sizeof(blank)};
    start = start ? start : &blank;
    *info = (struct trace_info){.version = record__text(start, TAG_VERSION),
                                .host = record__text(start, TAG_HOST),
                                .kernel = record__text(start, TAG_KERNEL),
                                .realtime_ns = record__number(start, TAG_REALTIME_NS, 0),
                                .sampled = record__text(start, TAG_SAMPLED),
                                .sample_period = record__number(start, TAG_PERIOD, 0),
                                .layout = {.off_cpu_slot = NO_SLOT, .run_delay_slot = NO_SLOT},
                                .stream_count = 1};
    size_t size;
    const void *layout = record__field(start, TAG_LAYOUT, 0, &size);
    if (size == sizeof(info->layout))
        memcpy(&info->layout, layout, size);
    for (const char *name; info->counter_count < GT_MAX_COUNTERS &&
                           (name = record__nth_text(start, TAG_COUNTER, info->counter_count));)
        info->counters[info->counter_count++] = name;
}

int trace_info__counter(const struct trace_info *info, const char *name)
{
    for (unsigned i = 0; i < info->counter_count; i++)
        if (!strcmp(info->counters[i], name))
            return (int)i;
    return -1;
}
