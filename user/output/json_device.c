#include "output/json_device.h"

#include "output/json_fields.h"

static const char *const sources[] = {[DEVICE_FROM_HELPER] = "helper",
                                      [DEVICE_FROM_QUERY] = "query",
                                      [DEVICE_FROM_EVENTS] = "events"};

static void add_text(struct buffer *out, const char *prefix, const char *text)
{
    buffer__text(out, prefix);
    if (text)
        escape__json(out, text, strlen(text));
    else
        buffer__text(out, "null");
}

static void add_interval(struct buffer *out, const struct device_interval *interval)
{
    static const char *const kinds[WORK_FREE + 1] = {
        [WORK_LAUNCH] = "kernel", [WORK_COPY] = "copy",   [WORK_FILL] = "fill",
        [WORK_SUBMIT] = "submit", [WORK_SOLVE] = "solve", [WORK_COLLECTIVE] = "collective"};
    add_text(out, ",\"source\":", sources[interval->source]);
    add_text(out, ",\"kind\":", kinds[interval->kind]);
    add_text(out, ",\"kernel\":", interval->kernel ? interval->kernel->name : NULL);
    json__optional(out, ",\"cause\":", interval->cause, interval->cause);
    json__optional(out, ",\"device\":", interval->device,
                   interval->device ? interval->device->number : 0);
    json__hex(out, ",\"queue\":", interval->queue);
    json__optional(out, ",\"start_ns\":", interval->is_placed, interval->start_ns);
    json__number(out, ",\"dur_ns\":", interval->duration_ns);
    json__optional(out, ",\"delay_ns\":", interval->has_delay, interval->delay_ns);
    if (interval->bytes)
        json__number(out, ",\"bytes\":", interval->bytes);
    if (interval->covers > 1)
        json__number(out, ",\"covers\":", interval->covers);
}

static void add_split(struct buffer *out, const struct device_split *split)
{
    json__number(out, ",\"wait\":", split->id);
    buffer__text(out, ",\"shares\":[");
    for (size_t i = 0; i < split->count; i++) {
        buffer__text(out, i ? ",{\"cause\":" : "{\"cause\":");
        buffer__unsigned(out, split->shares[i].operation->id);
        json__number(out, ",\"dur_ns\":", split->shares[i].duration_ns);
        buffer__char(out, '}');
    }
    buffer__char(out, ']');
    json__number(out, ",\"untimed\":", split->untimed);
}

static void add_total(struct buffer *out, const struct device_total *total)
{
    add_text(out, ",\"source\":", sources[total->source]);
    json__number(out, ",\"cause\":", total->operation->id);
    json__number(out, ",\"dur_ns\":", total->duration_ns);
    json__optional(out, ",\"flops\":", total->flops, total->flops);
}

static void add_device(struct buffer *out, const struct device *device)
{
    json__number(out, ",\"device\":", device->number);
    if (device->is_current)
        add_text(out, ",\"handle\":", NULL);
    else
        json__hex(out, ",\"handle\":", device->handle);
    add_text(out, ",\"name\":", *device->name ? device->name : NULL);
    json__optional(out, ",\"bytes\":", device->has_bytes, device->bytes);
    json__optional(out, ",\"free_bytes\":", device->has_free_bytes, device->free_bytes);
}

void json_device__add(struct buffer *out, const struct device_news *news)
{
    buffer__printf(out, "{\"type\":\"device%s\"",
                   news->interval ? ""
                   : news->split  ? "_wait"
                   : news->total  ? "_total"
                                  : "_info");
    if (news->process->host)
        add_text(out, ",\"host\":", news->process->host);
    json__number(out, ",\"pid\":", news->process->pid);
    if (news->process->rank >= 0)
        json__number(out, ",\"rank\":", (uint64_t)news->process->rank);
    if (news->interval)
        add_interval(out, news->interval);
    else if (news->split)
        add_split(out, news->split);
    else if (news->total)
        add_total(out, news->total);
    else
        add_device(out, news->described);
}
