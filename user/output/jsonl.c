/* One JSON object a line. docs/json.md is the contract. */
#include "base/escape.h"
#include "output/formats.h"
#include "output/json_causes.h"
#include "output/json_device.h"
#include "output/json_work.h"
#include "trace/marker_probes.h"

#define SCHEMA "1"

struct jsonl {
    struct observer observer;
    struct writer *writer;
    const struct trace_info *info;
    struct buffer word;
    bool met_cut;
};

static void add_string(struct buffer *out, const char *prefix, const char *text)
{
    buffer__text(out, prefix);
    escape__json(out, text, strlen(text));
}

static void add_number(struct buffer *out, const char *prefix, uint64_t number)
{
    buffer__text(out, prefix);
    buffer__unsigned(out, number);
}

static void add_optional(struct buffer *out, const char *prefix, bool is_known, uint64_t number)
{
    buffer__text(out, prefix);
    if (is_known)
        buffer__unsigned(out, number);
    else
        buffer__text(out, "null");
}

static void add_key(struct buffer *out, size_t index, const char *name)
{
    add_string(out, index ? "," : "", name);
    buffer__char(out, ':');
}

static void end_line(struct jsonl *jsonl)
{
    buffer__text(&jsonl->writer->buffer, "}\n");
    writer__commit(jsonl->writer);
}

static void add_value(struct jsonl *jsonl, const struct value *value)
{
    struct buffer *out = &jsonl->writer->buffer;
    jsonl->met_cut |= value->is_cut;
    switch (value->form) {
    case VALUE_SCALAR:
        jsonl->word.size = 0;
        if (value__spell(value, &jsonl->word))
            buffer__add(out, jsonl->word.bytes, jsonl->word.size);
        else
            escape__json(out, jsonl->word.bytes, jsonl->word.size);
        break;
    case VALUE_TEXT:
        escape__json(out, value->bytes, value->count);
        break;
    case VALUE_ARRAY:
        buffer__char(out, '[');
        for (size_t i = 0; i < value->count; i++) {
            struct value element = value__element(value, i);
            buffer__text(out, i ? "," : "");
            add_value(jsonl, &element);
        }
        buffer__char(out, ']');
        break;
    case VALUE_STRUCT:
        buffer__char(out, '{');
        for (size_t i = 0; i < value->type->field_count; i++) {
            struct value field = value__field(value, i);
            add_key(out, i, value->type->fields[i].name);
            add_value(jsonl, &field);
        }
        buffer__char(out, '}');
        break;
    default:
        buffer__text(out, "null");
    }
}

static void add_arguments(struct jsonl *jsonl, const struct call *call)
{
    struct buffer *out = &jsonl->writer->buffer;
    const struct api_function *function = call->probe->function;
    uint64_t cut = 0;
    buffer__text(out, ",\"args\":{");
    for (size_t i = 0; i < function->param_count; i++) {
        struct value argument = call__argument(call, (int)i);
        jsonl->met_cut = false;
        add_key(out, i, function->params[i].name);
        add_value(jsonl, &argument);
        cut |= (uint64_t)jsonl->met_cut << i;
    }
    buffer__char(out, '}');
    for (uint64_t rest = cut; rest; rest &= rest - 1)
        add_string(out, rest == cut ? ",\"cut\":[" : ",",
                   function->params[__builtin_ctzll(rest)].name);
    buffer__text(out, cut ? "]" : "");
}

static void start(struct observer *observer, const struct trace_info *info)
{
    struct jsonl *jsonl = (void *)observer;
    struct buffer *out = &jsonl->writer->buffer;
    jsonl->info = info;
    add_string(out, "{\"type\":\"start\",\"schema\":" SCHEMA ",\"version\":", info->version);
    add_string(out, ",\"host\":", info->host);
    add_string(out, ",\"kernel_release\":", info->kernel);
    add_number(out, ",\"realtime_ns\":", info->realtime_ns);
    buffer__text(out, ",\"counter_names\":[");
    for (unsigned i = 0; i < info->counter_count; i++)
        add_string(out, i ? "," : "", info->counters[i]);
    buffer__text(out, "],\"approximate\":[");
    for (unsigned i = 0, listed = 0; i < info->counter_count; i++)
        if (info->layout.recipes[i].is_approximate)
            add_string(out, listed++ ? "," : "", info->counters[i]);
    buffer__char(out, ']');
    if (*info->sampled) {
        add_string(out, ",\"sampled\":", info->sampled);
        add_number(out, ",\"sample_period\":", info->sample_period);
    }
    end_line(jsonl);
}

static void add_marker(struct jsonl *jsonl, const struct call *call)
{
    struct buffer *out = &jsonl->writer->buffer;
    const struct probe *probe = call->probe;
    struct value name = marker__argument(call, MARKER_NAME);
    if (name.form == VALUE_TEXT) {
        buffer__text(out, ",\"name\":");
        add_value(jsonl, &name);
    } else {
        add_string(out, ",\"name\":", probe->name);
    }
    add_string(out, ",\"kind\":", api_marker_kind__name(probe->marker_kind));
    add_number(out, ",\"level\":", (uint64_t)probe->function->detail);
    buffer__text(out, probe->kind == PROBE_ASYNC_RANGE ? ",\"async\":true" : "");
    if (call->continues)
        add_number(out, ",\"continues\":", call->continues);
}

static void add_outcome(struct jsonl *jsonl, const struct call *call)
{
    struct buffer *out = &jsonl->writer->buffer;
    struct value result = call__result(call);
    buffer__text(out, ",\"ret\":");
    add_value(jsonl, &result);
    buffer__text(out, call->failed ? ",\"failed\":true" : ",\"failed\":false");
    json_work__add(out, call);
}

static void leave(struct observer *observer, const struct call *call)
{
    struct jsonl *jsonl = (void *)observer;
    struct buffer *out = &jsonl->writer->buffer;
    if (!call->is_shown)
        return;
    enum probe_kind kind = call->probe->kind;
    add_string(out, "{\"type\":",
               kind == PROBE_FUNCTION ? "call"
               : kind == PROBE_MARK   ? "mark"
                                      : "range");
    add_number(out, ",\"id\":", call->id);
    add_optional(out, ",\"parent\":", call->parent, call->parent ? call->parent->id : 0);
    add_number(out, ",\"depth\":", call->depth);
    if (call->process->host)
        add_string(out, ",\"host\":", call->process->host);
    add_number(out, ",\"pid\":", call->process->pid);
    add_number(out, ",\"tid\":", call->tid);
    if (call->process->rank >= 0)
        add_number(out, ",\"rank\":", (uint64_t)call->process->rank);
    add_string(out, ",\"lib\":", call->probe->file);
    if (kind == PROBE_FUNCTION)
        add_string(out, ",\"func\":", call->probe->name);
    else
        add_marker(jsonl, call);
    add_string(out, ",\"channel\":", api_channel__name(call->probe->function->channel));
    add_optional(out, ",\"start_ns\":", !call->began_earlier, call->start_ns);
    add_optional(out, ",\"dur_ns\":", call->end == CALL_RETURNED, call->duration_ns);
    if (call->end != CALL_RETURNED)
        add_string(out, ",\"end\":", call_end__name(call->end));
    add_arguments(jsonl, call);
    if (kind == PROBE_FUNCTION)
        add_outcome(jsonl, call);
    json_causes__add(out, call, jsonl->info);
    end_line(jsonl);
}

static void sample(struct observer *observer, const struct trace_sample *sample)
{
    struct writer *writer = ((struct jsonl *)observer)->writer;
    json_sample__add(&writer->buffer, sample);
    writer__commit(writer);
}

static void device(struct observer *observer, const struct device_news *news)
{
    struct jsonl *jsonl = (void *)observer;
    json_device__add(&jsonl->writer->buffer, news);
    end_line(jsonl);
}

static void note(struct observer *observer, const struct trace_note *note)
{
    struct jsonl *jsonl = (void *)observer;
    struct buffer *out = &jsonl->writer->buffer;
    add_string(out, "{\"type\":\"note\",\"kind\":", note->kind);
    if (note->host)
        add_string(out, ",\"host\":", note->host);
    if (note->pid)
        add_number(out, ",\"pid\":", note->pid);
    add_number(out, ",\"start_ns\":", note->time_ns);
    if (note->duration_ns || !strcmp(note->kind, "window"))
        add_number(out, ",\"dur_ns\":", note->duration_ns);
    add_string(out, ",\"text\":", note->text);
    end_line(jsonl);
}

static void loss(struct observer *observer, const struct trace_loss *loss)
{
    struct jsonl *jsonl = (void *)observer;
    struct buffer *out = &jsonl->writer->buffer;
    add_number(out, "{\"type\":\"loss\",\"calls\":", loss->calls);
    if (loss->host)
        add_string(out, ",\"host\":", loss->host);
    add_optional(out, ",\"pid\":", loss->pid, loss->pid);
    add_optional(out, ",\"tid\":", loss->tid, loss->tid);
    add_number(out, ",\"start_ns\":", loss->time_ns);
    end_line(jsonl);
}

static void finish(struct observer *observer, const struct trace_totals *totals)
{
    struct jsonl *jsonl = (void *)observer;
    struct buffer *out = &jsonl->writer->buffer;
    add_number(out, "{\"type\":\"end\",\"calls\":", totals->calls);
    add_number(out, ",\"lost\":", totals->lost_calls);
    add_number(out, ",\"dur_ns\":", totals->duration_ns);
    if (totals->has_overhead)
        buffer__printf(out, ",\"overhead\":%.5f", totals->overhead);
    buffer__text(out, totals->is_truncated ? ",\"truncated\":true" : "");
    end_line(jsonl);
}

static void release(struct observer *observer)
{
    buffer__free(&((struct jsonl *)observer)->word);
    free(observer);
}

void jsonl__add(struct audience *audience, const struct output_settings *settings)
{
    static const struct observer_ops ops = {.start = start,
                                            .leave = leave,
                                            .device = device,
                                            .note = note,
                                            .loss = loss,
                                            .sample = sample,
                                            .finish = finish,
                                            .free = release};
    struct jsonl jsonl = {.observer = {&ops}, .writer = settings->writer};
    vec_push(&audience->observers, xmemdup(&jsonl, sizeof(jsonl)));
}
