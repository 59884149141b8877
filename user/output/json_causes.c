#include "output/json_causes.h"

#include "output/json_fields.h"

static void add_counters(struct buffer *out, const struct call *call, const struct trace_info *info,
                         const struct buffer *counter_keys)
{
    buffer__text(out, ",\"counters\":{");
    for (unsigned i = 0; i < info->counter_count; i++) {
        buffer__add(out, counter_keys[i].bytes, counter_keys[i].size);
        json__optional(out, "", call__knows_counter(call, i), call->counters[i]);
    }
    buffer__char(out, '}');
    unsigned scaled = call->scaled_counters & ((1U << info->counter_count) - 1);
    for (unsigned rest = scaled; rest; rest &= rest - 1)
        json__string(out, rest == scaled ? ",\"scaled\":[" : ",",
                     info->counters[__builtin_ctz(rest)]);
    buffer__text(out, scaled ? "]" : "");
}

static void add_callers(struct buffer *out, const struct call *call)
{
    struct callers callers;
    if (!call__callers(call, &callers))
        return;
    buffer__text(out, ",\"stack\":[");
    size_t count = 0;
    for (const struct code_frame *frame; (frame = callers__next(&callers)); count++) {
        json__string(out, count ? ",{\"func\":" : "{\"func\":", frame->function);
        if (*frame->file) {
            json__string(out, ",\"file\":", frame->file);
            json__number(out, ",\"line\":", frame->line);
        }
        if (*frame->module)
            json__string(out, ",\"lib\":", frame->module);
        buffer__char(out, '}');
    }
    buffer__char(out, ']');
    if (callers.shortfall)
        json__string(out, ",\"stack_note\":", callers.shortfall);
}

void json_causes__add(struct buffer *out, const struct call *call, const struct trace_info *info,
                      const struct buffer *counter_keys)
{
    add_counters(out, call, info, counter_keys);
    if (info->layout.off_cpu_slot != NO_SLOT) {
        json__optional(out, ",\"off_cpu_ns\":", call->has_off_cpu, call->off_cpu_ns);
        json__optional(out, ",\"blocked_ns\":", call->has_cpu_wait,
                       call->off_cpu_ns - call->cpu_wait_ns);
        json__optional(out, ",\"cpu_wait_ns\":", call->has_cpu_wait, call->cpu_wait_ns);
    }
    add_callers(out, call);
}

void json_sample__add(struct buffer *out, const struct trace_sample *sample)
{
    const struct symbol *symbol = sample->symbol;
    json__optional(out, "{\"type\":\"sample\",\"call\":", sample->call,
                   sample->call ? sample->call->id : 0);
    if (sample->process->host)
        json__string(out, ",\"host\":", sample->process->host);
    json__number(out, ",\"pid\":", sample->process->pid);
    json__number(out, ",\"tid\":", sample->tid);
    json__number(out, ",\"start_ns\":", sample->time_ns);
    buffer__text(out, ",\"address\":\"");
    buffer__hex(out, sample->address);
    if (symbol && symbol->frame_count) {
        json__string(out, "\",\"func\":", symbol->frames[symbol->frame_count - 1].function);
        json__string(out, ",\"lib\":", symbol->module);
    } else {
        buffer__text(out, "\",\"func\":null,\"lib\":null");
    }
    buffer__text(out, sample->is_in_kernel ? ",\"in_kernel\":true}\n" : ",\"in_kernel\":false}\n");
}
