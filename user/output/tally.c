#include "output/tally.h"

#include "output/summary.h"
#include "trace/nesting.h"

void tally__init(struct tally *tally, struct audience *audience, output_adder *add,
                 const struct output_settings *settings)
{
    *tally = (struct tally){audience, add, *settings, .first = audience->observers.count};
    add(audience, settings);
    tally->count = audience->observers.count - tally->first;
}

struct trace_totals tally__totals(const struct tally *tally, uint64_t now_ns)
{
    struct trace_totals totals = tally->audience->totals;
    const struct trace_totals *before = &tally->before;
    totals.calls -= before->calls;
    totals.filtered_calls -= before->filtered_calls;
    totals.lost_calls -= before->lost_calls;
    totals.lost_exits -= before->lost_exits;
    totals.duration_ns = now_ns > before->duration_ns ? now_ns - before->duration_ns : 0;
    return totals;
}

/* A section of its own is told that they have ended, as they would if the trace did. */
void tally__print_open_calls(const struct tally *tally, uint64_t now_ns)
{
    if (tally->add != summary__add)
        return;
    struct trace_totals totals = tally__totals(tally, now_ns);
    struct audience section = {0};
    summary_in_flight__add(&section, &tally->settings);
    audience__start(&section, tally->audience->info);
    call_list open = {0};
    nesting__list_open(tally->audience, &open);
    vec_each (each, &open) {
        struct call call = **each;
        call.end = CALL_IN_FLIGHT;
        call.duration_ns = now_ns > call.start_ns ? now_ns - call.start_ns : 0;
        call.is_shown = call_filter__passes(tally->settings.filter, &call, call.duration_ns);
        audience__tell(&section, leave, &call);
    }
    vec_free(&open);
    audience__tell(&section, finish, &totals);
    audience__free(&section);
}

void tally__print(const struct tally *tally, uint64_t now_ns)
{
    struct trace_totals totals = tally__totals(tally, now_ns);
    for (size_t i = 0; i < tally->count; i++) {
        struct observer *observer = tally->audience->observers.items[tally->first + i];
        if (observer->ops->finish)
            observer->ops->finish(observer, &totals);
    }
}

void tally__clear(struct tally *tally, uint64_t now_ns)
{
    struct audience *audience = tally->audience;
    size_t end = audience->observers.count;
    tally->add(audience, &tally->settings);
    for (size_t i = 0; i < tally->count; i++) {
        struct observer **place = &audience->observers.items[tally->first + i];
        (*place)->ops->free(*place);
        *place = audience->observers.items[end + i];
        if ((*place)->ops->start)
            (*place)->ops->start(*place, audience->info);
    }
    audience->observers.count = end;
    audience__list_listeners(audience);
    tally->before = audience->totals;
    tally->before.duration_ns = now_ns;
}
