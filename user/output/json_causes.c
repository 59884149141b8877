#include "output/json_causes.h"

#include "base/escape.h"

static void add_string(struct buffer *out, const char *prefix, const char *text)
{
    buffer__text(out, prefix);
    escape__json(out, text, strlen(text));
}

static void add_number(struct buffer *out, const char *prefix, bool is_known, uint64_t number)
{
    buffer__text(out, prefix);
    if (is_known)
        buffer__unsigned(out, number);
    else
        buffer__text(out, "null");
}

static void add_counters(struct buffer *out, const struct call *call, const struct trace_info *info)
{
    buffer__text(out, ",\"counters\":{");
    for (unsigned i = 0; i < info->counter_count; i++) {
        add_string(out, i ? "," : "", info->counters[i]);
        add_number(out, ":", call__knows_counter(call, i), call->counters[i]);
    }
    buffer__char(out, '}');
    unsigned scaled = call->scaled_counters & ((1U << info->counter_count) - 1);
    for (unsigned rest = scaled; rest; rest &= rest - 1)
        add_string(out, rest == scaled ? ",\"scaled\":[" : ",",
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
        add_string(out, count ? ",{\"func\":" : "{\"func\":", frame->function);
        if (*frame->file) {
            add_string(out, ",\"file\":", frame->file);
            add_number(out, ",\"line\":", true, frame->line);
        }
        if (*frame->module)
            add_string(out, ",\"lib\":", frame->module);
        buffer__char(out, '}');
    }
    buffer__char(out, ']');
    if (callers.shortfall)
        add_string(out, ",\"stack_note\":", callers.shortfall);
}

void json_causes__add(struct buffer *out, const struct call *call, const struct trace_info *info)
{
    add_counters(out, call, info);
    if (info->layout.off_cpu_slot != NO_SLOT) {
        add_number(out, ",\"off_cpu_ns\":", call->has_off_cpu, call->off_cpu_ns);
        add_number(out, ",\"blocked_ns\":", call->has_cpu_wait,
                   call->off_cpu_ns - call->cpu_wait_ns);
        add_number(out, ",\"cpu_wait_ns\":", call->has_cpu_wait, call->cpu_wait_ns);
    }
    add_callers(out, call);
}

void json_sample__add(struct buffer *out, const struct trace_sample *sample)
{
    const struct symbol *symbol = sample->symbol;
    add_number(out, "{\"type\":\"sample\",\"call\":", sample->call,
               sample->call ? sample->call->id : 0);
    if (sample->process->host)
        add_string(out, ",\"host\":", sample->process->host);
    add_number(out, ",\"pid\":", true, sample->process->pid);
    add_number(out, ",\"tid\":", true, sample->tid);
    add_number(out, ",\"start_ns\":", true, sample->time_ns);
    buffer__text(out, ",\"address\":\"");
    buffer__hex(out, sample->address);
    if (symbol && symbol->frame_count) {
        add_string(out, "\",\"func\":", symbol->frames[symbol->frame_count - 1].function);
        add_string(out, ",\"lib\":", symbol->module);
    } else {
        buffer__text(out, "\",\"func\":null,\"lib\":null");
    }
    buffer__text(out, sample->is_in_kernel ? ",\"in_kernel\":true}\n" : ",\"in_kernel\":false}\n");
}
