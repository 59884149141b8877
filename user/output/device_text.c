#include "output/device_text.h"

static void add_work(struct buffer *out, enum work_kind kind, const struct kernel *kernel,
                     const struct operation *operation, const struct probe *probe)
{
    if (kernel)
        buffer__text(out, kernel->name);
    else if (kind == WORK_COPY && operation && operation->kind == WORK_COPY)
        buffer__printf(out, "copy %s → %s", memory_kind__name(operation->from),
                       memory_kind__name(operation->to));
    else if (kind == WORK_FILL)
        buffer__text(out, "fill");
    else if (probe)
        buffer__printf(out, "%s%s", kind == WORK_COPY ? "copy by " : "", probe->name);
    else
        buffer__text(out, kind == WORK_COPY     ? "copy"
                          : kind == WORK_LAUNCH ? "(unknown kernel)"
                                                : "(several)");
}

void device_text__add_interval(struct buffer *out, const struct device_interval *interval)
{
    add_work(out, interval->kind, interval->kernel, interval->operation, interval->probe);
    if (interval->source == DEVICE_FROM_EVENTS)
        buffer__text(out, " between events");
}

void device_text__add_share(struct buffer *out, const struct device_share *share)
{
    add_work(out, share->operation->kind, share->kernel, share->operation, share->operation->probe);
}
