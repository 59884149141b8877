#include "output/json_device.h"

#include "base/escape.h"

static const char *const sources[] = {[DEVICE_FROM_HELPER] = "helper",
                                      [DEVICE_FROM_QUERY] = "query",
                                      [DEVICE_FROM_EVENTS] = "events"};

static void add_number(struct buffer *out, const char *key, bool is_known, uint64_t number)
{
    buffer__printf(out, ",\"%s\":", key);
    if (is_known)
        buffer__unsigned(out, number);
    else
        buffer__text(out, "null");
}

static void add_text(struct buffer *out, const char *key, const char *text)
{
    buffer__printf(out, ",\"%s\":", key);
    if (text)
        escape__json(out, text, strlen(text));
    else
        buffer__text(out, "null");
}

static void add_handle(struct buffer *out, const char *key, uint64_t handle)
{
    buffer__printf(out, ",\"%s\":\"", key);
    buffer__hex(out, handle);
    buffer__char(out, '"');
}

static void add_interval(struct buffer *out, const struct device_interval *interval)
{
    static const char *const kinds[WORK_FREE + 1] = {
        [WORK_LAUNCH] = "kernel", [WORK_COPY] = "copy",   [WORK_FILL] = "fill",
        [WORK_SUBMIT] = "submit", [WORK_SOLVE] = "solve", [WORK_COLLECTIVE] = "collective"};
    add_text(out, "source", sources[interval->source]);
    add_text(out, "kind", kinds[interval->kind]);
    add_text(out, "kernel", interval->kernel ? interval->kernel->name : NULL);
    add_number(out, "cause", interval->cause, interval->cause);
    add_number(out, "device", interval->device, interval->device ? interval->device->number : 0);
    add_handle(out, "queue", interval->queue);
    add_number(out, "start_ns", interval->is_placed, interval->start_ns);
    add_number(out, "dur_ns", true, interval->duration_ns);
    add_number(out, "delay_ns", interval->has_delay, interval->delay_ns);
    if (interval->bytes)
        add_number(out, "bytes", true, interval->bytes);
    if (interval->covers > 1)
        add_number(out, "covers", true, interval->covers);
}

static void add_split(struct buffer *out, const struct device_split *split)
{
    add_number(out, "wait", true, split->id);
    buffer__text(out, ",\"shares\":[");
    for (size_t i = 0; i < split->count; i++) {
        buffer__text(out, i ? ",{\"cause\":" : "{\"cause\":");
        buffer__unsigned(out, split->shares[i].operation->id);
        add_number(out, "dur_ns", true, split->shares[i].duration_ns);
        buffer__char(out, '}');
    }
    buffer__char(out, ']');
    add_number(out, "untimed", true, split->untimed);
}

static void add_total(struct buffer *out, const struct device_total *total)
{
    add_text(out, "source", sources[total->source]);
    add_number(out, "cause", true, total->operation->id);
    add_number(out, "dur_ns", true, total->duration_ns);
    add_number(out, "flops", total->flops, total->flops);
}

static void add_device(struct buffer *out, const struct device *device)
{
    add_number(out, "device", true, device->number);
    if (device->is_current)
        add_text(out, "handle", NULL);
    else
        add_handle(out, "handle", device->handle);
    add_text(out, "name", *device->name ? device->name : NULL);
    add_number(out, "bytes", device->has_bytes, device->bytes);
    add_number(out, "free_bytes", device->has_free_bytes, device->free_bytes);
}

void json_device__add(struct buffer *out, const struct device_news *news)
{
    buffer__printf(out, "{\"type\":\"device%s\"",
                   news->interval ? ""
                   : news->split  ? "_wait"
                   : news->total  ? "_total"
                                  : "_info");
    if (news->process->host)
        add_text(out, "host", news->process->host);
    add_number(out, "pid", true, news->process->pid);
    if (news->process->rank >= 0)
        add_number(out, "rank", true, (uint64_t)news->process->rank);
    if (news->interval)
        add_interval(out, news->interval);
    else if (news->split)
        add_split(out, news->split);
    else if (news->total)
        add_total(out, news->total);
    else
        add_device(out, news->described);
}
