/* One JSON object a line. docs/json.md is the contract. */
#include "base/table.h"
#include "output/formats.h"
#include "output/json_causes.h"
#include "output/json_device.h"
#include "output/json_fields.h"
#include "output/json_work.h"
#include "trace/marker_probes.h"

#define SCHEMA "1"

/* What all the lines of one probe have in common, escaped once. */
struct probe_text {
    struct buffer names; /* lib, and for a function func and channel */
    size_t key_count;
    struct buffer keys[]; /* by parameter */
};

/* The same for the lines of one thread, which come in runs. */
struct thread_text {
    const char *host;
    uint32_t pid, tid;
    long rank;
    struct buffer fields;
};

struct jsonl {
    struct observer observer;
    struct writer *writer;
    const struct trace_info *info;
    struct table texts; /* by probe */
    struct buffer counter_keys[GT_MAX_COUNTERS];
    struct thread_text last_thread;
    struct buffer word;
    bool met_cut;
};

static void add_key(struct buffer *out, size_t index, const char *name)
{
    json__string(out, index ? "," : "", name);
    buffer__char(out, ':');
}

static void end_line(struct jsonl *jsonl)
{
    buffer__text(&jsonl->writer->buffer, "}\n");
    writer__commit(jsonl->writer);
}

static const struct probe_text *text_for(struct jsonl *jsonl, const struct probe *probe)
{
    struct probe_text *text = table__get(&jsonl->texts, (uintptr_t)probe, 0);
    if (text)
        return text;
    const struct api_function *function = probe->function;
    text = xcalloc(1, sizeof(*text) + function->param_count * sizeof(*text->keys));
    json__string(&text->names, ",\"lib\":", probe->file);
    if (probe->kind == PROBE_FUNCTION) {
        json__string(&text->names, ",\"func\":", probe->name);
        json__string(&text->names, ",\"channel\":", api_channel__name(function->channel));
    }
    text->key_count = function->param_count;
    for (size_t i = 0; i < text->key_count; i++)
        add_key(&text->keys[i], i, function->params[i].name);
    table__put(&jsonl->texts, (uintptr_t)probe, 0, text);
    return text;
}

static void free_text(void *probe_text)
{
    struct probe_text *text = probe_text;
    buffer__free(&text->names);
    for (size_t i = 0; i < text->key_count; i++)
        buffer__free(&text->keys[i]);
    free(text);
}

static void add_thread(struct jsonl *jsonl, const struct call *call)
{
    const struct process *process = call->process;
    struct thread_text *last = &jsonl->last_thread;
    if (!last->fields.size || last->tid != call->tid || last->pid != process->pid ||
        last->host != process->host || last->rank != process->rank) {
        *last = (struct thread_text){process->host, process->pid, call->tid, process->rank,
                                     last->fields};
        last->fields.size = 0;
        if (process->host)
            json__string(&last->fields, ",\"host\":", process->host);
        json__number(&last->fields, ",\"pid\":", process->pid);
        json__number(&last->fields, ",\"tid\":", call->tid);
        if (process->rank >= 0)
            json__number(&last->fields, ",\"rank\":", (uint64_t)process->rank);
    }
    buffer__add(&jsonl->writer->buffer, last->fields.bytes, last->fields.size);
}

static void add_scalar(struct jsonl *jsonl, const struct value *value)
{
    struct buffer *out = &jsonl->writer->buffer;
    const struct api_type *type = value->type;
    if (!type->constant_count && type->kind == API_INT) {
        value__spell_integer(value, out);
    } else if (!type->constant_count && value__is_pointer(value)) {
        json__hex(out, "", (uint64_t)value__integer(value));
    } else {
        jsonl->word.size = 0;
        if (value__spell(value, &jsonl->word))
            buffer__add(out, jsonl->word.bytes, jsonl->word.size);
        else
            escape__json(out, jsonl->word.bytes, jsonl->word.size);
    }
}

static void add_value(struct jsonl *jsonl, const struct value *value)
{
    struct buffer *out = &jsonl->writer->buffer;
    jsonl->met_cut |= value->is_cut;
    switch (value->form) {
    case VALUE_SCALAR:
        add_scalar(jsonl, value);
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

static void add_arguments(struct jsonl *jsonl, const struct call *call, const struct buffer *keys)
{
    struct buffer *out = &jsonl->writer->buffer;
    const struct api_function *function = call->probe->function;
    uint64_t cut = 0;
    buffer__text(out, ",\"args\":{");
    for (size_t i = 0; i < function->param_count; i++) {
        struct value argument = call__argument(call, (int)i);
        jsonl->met_cut = false;
        buffer__add(out, keys[i].bytes, keys[i].size);
        add_value(jsonl, &argument);
        cut |= (uint64_t)jsonl->met_cut << i;
    }
    buffer__char(out, '}');
    for (uint64_t rest = cut; rest; rest &= rest - 1)
        json__string(out, rest == cut ? ",\"cut\":[" : ",",
                     function->params[__builtin_ctzll(rest)].name);
    buffer__text(out, cut ? "]" : "");
}

static void start(struct observer *observer, const struct trace_info *info)
{
    struct jsonl *jsonl = (void *)observer;
    struct buffer *out = &jsonl->writer->buffer;
    jsonl->info = info;
    json__string(out, "{\"type\":\"start\",\"schema\":" SCHEMA ",\"version\":", info->version);
    json__string(out, ",\"host\":", info->host);
    json__string(out, ",\"kernel_release\":", info->kernel);
    json__number(out, ",\"realtime_ns\":", info->realtime_ns);
    buffer__text(out, ",\"counter_names\":[");
    for (unsigned i = 0; i < info->counter_count; i++) {
        json__string(out, i ? "," : "", info->counters[i]);
        add_key(&jsonl->counter_keys[i], i, info->counters[i]);
    }
    buffer__text(out, "],\"approximate\":[");
    for (unsigned i = 0, listed = 0; i < info->counter_count; i++)
        if (info->layout.recipes[i].is_approximate)
            json__string(out, listed++ ? "," : "", info->counters[i]);
    buffer__char(out, ']');
    if (*info->sampled) {
        json__string(out, ",\"sampled\":", info->sampled);
        json__number(out, ",\"sample_period\":", info->sample_period);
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
        json__string(out, ",\"name\":", probe->name);
    }
    json__string(out, ",\"kind\":", api_marker_kind__name(probe->marker_kind));
    json__number(out, ",\"level\":", (uint64_t)probe->function->detail);
    buffer__text(out, probe->kind == PROBE_ASYNC_RANGE ? ",\"async\":true" : "");
    if (call->continues)
        json__number(out, ",\"continues\":", call->continues);
    json__string(out, ",\"channel\":", api_channel__name(probe->function->channel));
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
    const struct probe_text *text = text_for(jsonl, call->probe);
    buffer__text(out, kind == PROBE_FUNCTION ? "{\"type\":\"call\""
                      : kind == PROBE_MARK   ? "{\"type\":\"mark\""
                                             : "{\"type\":\"range\"");
    json__number(out, ",\"id\":", call->id);
    json__optional(out, ",\"parent\":", call->parent, call->parent ? call->parent->id : 0);
    json__number(out, ",\"depth\":", call->depth);
    add_thread(jsonl, call);
    buffer__add(out, text->names.bytes, text->names.size);
    if (kind != PROBE_FUNCTION)
        add_marker(jsonl, call);
    json__optional(out, ",\"start_ns\":", !call->began_earlier, call->start_ns);
    json__optional(out, ",\"dur_ns\":", call->end == CALL_RETURNED, call->duration_ns);
    if (call->end != CALL_RETURNED)
        json__string(out, ",\"end\":", call_end__name(call->end));
    add_arguments(jsonl, call, text->keys);
    if (kind == PROBE_FUNCTION)
        add_outcome(jsonl, call);
    json_causes__add(out, call, jsonl->info, jsonl->counter_keys);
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
    json__string(out, "{\"type\":\"note\",\"kind\":", note->kind);
    if (note->host)
        json__string(out, ",\"host\":", note->host);
    if (note->pid)
        json__number(out, ",\"pid\":", note->pid);
    json__number(out, ",\"start_ns\":", note->time_ns);
    if (note->duration_ns || !strcmp(note->kind, "window"))
        json__number(out, ",\"dur_ns\":", note->duration_ns);
    json__string(out, ",\"text\":", note->text);
    end_line(jsonl);
}

static void loss(struct observer *observer, const struct trace_loss *loss)
{
    struct jsonl *jsonl = (void *)observer;
    struct buffer *out = &jsonl->writer->buffer;
    json__number(out, "{\"type\":\"loss\",\"calls\":", loss->calls);
    if (loss->host)
        json__string(out, ",\"host\":", loss->host);
    json__optional(out, ",\"pid\":", loss->pid, loss->pid);
    json__optional(out, ",\"tid\":", loss->tid, loss->tid);
    json__number(out, ",\"start_ns\":", loss->time_ns);
    end_line(jsonl);
}

static void finish(struct observer *observer, const struct trace_totals *totals)
{
    struct jsonl *jsonl = (void *)observer;
    struct buffer *out = &jsonl->writer->buffer;
    json__number(out, "{\"type\":\"end\",\"calls\":", totals->calls);
    json__number(out, ",\"lost\":", totals->lost_calls);
    json__number(out, ",\"dur_ns\":", totals->duration_ns);
    if (totals->has_overhead)
        buffer__printf(out, ",\"overhead\":%.5f", totals->overhead);
    buffer__text(out, totals->is_truncated ? ",\"truncated\":true" : "");
    end_line(jsonl);
}

static void release(struct observer *observer)
{
    struct jsonl *jsonl = (void *)observer;
    table__free(&jsonl->texts, free_text);
    for (size_t i = 0; i < ARRAY_SIZE(jsonl->counter_keys); i++)
        buffer__free(&jsonl->counter_keys[i]);
    buffer__free(&jsonl->last_thread.fields);
    buffer__free(&jsonl->word);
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
