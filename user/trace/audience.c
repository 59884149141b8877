#include "trace/audience.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/units.h"

#define TICK_NS (100 * NS_PER_MS)

static bool is_among(const long *numbers, size_t count, long number)
{
    for (size_t i = 0; i < count; i++)
        if (numbers[i] == number)
            return true;
    return !count;
}

bool call_filter__passes(const struct call_filter *filter, const struct call *call,
                         uint64_t duration_ns)
{
    return (!filter->depth || call->depth < filter->depth) &&
           (!filter->errors_only || call->failed) && duration_ns >= filter->min_duration_ns &&
           call->start_ns + duration_ns >= filter->since_ns &&
           (!filter->until_ns || call->start_ns < filter->until_ns) &&
           is_among(filter->pids.items, filter->pids.count, call->process->pid) &&
           is_among(filter->ranks.items, filter->ranks.count, call->process->rank);
}

void audience__list_listeners(struct audience *audience)
{
    for (int has_id = 0; has_id < 2; has_id++) {
        audience->entering[has_id].count = audience->leaving[has_id].count = 0;
        vec_each (each, &audience->observers) {
            const struct observer_ops *ops = (*each)->ops;
            if (ops->enter && (has_id || ops->sees_hidden))
                vec_push(&audience->entering[has_id], (struct listener){ops->enter, *each});
            if (ops->leave && (has_id || ops->sees_hidden))
                vec_push(&audience->leaving[has_id], (struct listener){ops->leave, *each});
        }
    }
}

void audience__start(struct audience *audience, const struct trace_info *info)
{
    audience__list_listeners(audience);
    audience->info = info;
    audience__tell(audience, start, info);
}

void audience__advance(struct audience *audience, uint64_t now_ns)
{
    if (audience->alarm.ring && now_ns >= audience->alarm.due_ns)
        audience->alarm.ring(audience->alarm.context, now_ns);
    if (now_ns > audience->totals.duration_ns)
        audience->totals.duration_ns = now_ns;
    if (now_ns >= audience->next_tick_ns) {
        audience->next_tick_ns = now_ns + TICK_NS - TICK_NS / 8;
        audience__tell(audience, tick, now_ns);
    }
}

void audience__note(struct audience *audience, const struct trace_note *note, const char *format,
                    ...)
{
    char text[4096];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    struct trace_note told = *note;
    told.text = text;
    audience__tell(audience, note, &told);
}

void audience__free(struct audience *audience)
{
    vec_each (each, &audience->observers)
        (*each)->ops->free(*each);
    vec_free(&audience->observers);
    for (int has_id = 0; has_id < 2; has_id++) {
        vec_free(&audience->entering[has_id]);
        vec_free(&audience->leaving[has_id]);
    }
    table__free(&audience->open, NULL);
}
