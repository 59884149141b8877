/* Takes each record of a stream to the module that understands it. */
#include <errno.h>
#include <stdio.h>

#include "base/diag.h"
#include "base/units.h"
#include "trace/counters.h"
#include "trace/tasks.h"
#include "trace/trace_private.h"

#define MAX_PROCESSES (1U << 17)
#define MAX_OVERHEAD 3.0 /* stands for any more, too */

struct trace *trace__new_merged(struct audience *audience, const struct trace_place *place)
{
    struct trace *trace = xcalloc(1, sizeof(*trace));
    trace->audience = trace->nesting.audience = audience;
    trace->definitions.shared = place->definitions ? place->definitions : &trace->own_definitions;
    trace->definitions.stream = trace->nesting.stream = place->stream;
    trace->now_ns = trace->nesting.offset_ns = place->offset_ns;
    trace->merged_info = place->info;
    table__put(&audience->open, place->stream, 0, &trace->nesting);
    return trace;
}

struct trace *trace__new(struct audience *audience)
{
    return trace__new_merged(audience, &(struct trace_place){0});
}

void trace__filter_markers(struct trace *trace, const struct function_filter *filter)
{
    probes__filter_markers(&trace->own_definitions.probes, filter);
}

static int take_start(struct trace *trace, const struct gt_header *record, struct error *error)
{
    record = trace->start = xmemdup(record, record->size);
    struct trace_info *info = &trace->info;
    trace_info__read(info, record);
    trace->nesting.host = info->host;
    trace->nesting.argument_registers = (unsigned)record__number(record, TAG_ARGUMENT_REGISTERS, 0);
    trace->nesting.origin_ns = record->time_ns;
    bool is_sound = counter_layout__is_sound(&info->layout, info->counter_count);
    if (!is_sound)
        trace_info__read(info, NULL);
    const struct trace_info *shown = trace->merged_info ? trace->merged_info : info;
    static const struct counter_recipe absent = {.terms = {{NO_SLOT, NO_SLOT}, {NO_SLOT, NO_SLOT}}};
    trace->nesting.counter_count = shown->counter_count;
    trace->nesting.layout = info->layout;
    for (unsigned i = 0; i < shown->counter_count; i++) {
        int own = trace->counter_order[i] = trace_info__counter(info, shown->counters[i]);
        trace->nesting.layout.recipes[i] = own < 0 ? absent : info->layout.recipes[own];
    }
    if (!trace->merged_info)
        audience__start(trace->audience, info);
    return is_sound ? 0 : error__set(error, -EBADMSG, "its counters are malformed");
}

void trace__note(struct trace *trace, const char *kind, char *text)
{
    struct trace_note note = {.kind = kind,
                              .text = text,
                              .time_ns = trace->now_ns,
                              .host = trace->nesting.host,
                              .stream = trace->nesting.stream};
    audience__tell(trace->audience, note, &note);
    free(text);
}

static void take_note(struct trace *trace, const struct gt_header *record)
{
    struct trace_note note = {.kind = record__text(record, TAG_KIND),
                              .text = record__text(record, TAG_TEXT),
                              .pid = record->pid,
                              .time_ns = nesting__time(&trace->nesting, record->time_ns),
                              .duration_ns = record__number(record, TAG_DURATION_NS, 0),
                              .host = trace->nesting.host,
                              .stream = trace->nesting.stream};
    trace->audience->totals.has_budget_gaps |= !strcmp(note.kind, "budget");
    audience__tell(trace->audience, note, &note);
}

static void tell_loss(struct trace *trace, const struct gt_header *record, uint64_t calls)
{
    struct trace_loss loss = {
        record->pid, record->tid,         nesting__time(&trace->nesting, record->time_ns),
        calls,       trace->nesting.host, trace->nesting.stream};
    trace->lost_calls += calls;
    trace->audience->totals.lost_calls += calls;
    audience__tell(trace->audience, loss, &loss);
}

static void take_sample(struct trace *trace, const struct gt_sample *record)
{
    const struct gt_header *header = &record->header;
    struct trace_sample sample = {
        .process = nesting__process(&trace->nesting, header->pid),
        .tid = header->tid,
        .time_ns = nesting__time(&trace->nesting, header->time_ns),
        .address = record->address,
        .is_in_kernel = header->flags & GT_SAMPLE_IN_KERNEL,
        .call = nesting__innermost(&trace->nesting, header->pid, header->tid),
    };
    sample.symbol = process__symbol(sample.process, sample.address);
    /* A sample is filtered by its time and its process, as an instant at the top would be. */
    struct call_filter filter = trace->audience->filter;
    filter.errors_only = false;
    filter.min_duration_ns = 0;
    struct call instant = {.process = (struct process *)sample.process, .start_ns = sample.time_ns};
    if (call_filter__passes(&filter, &instant, 0))
        audience__tell(trace->audience, sample, &sample);
}

static void take_overhead(struct trace *trace, const struct gt_header *end)
{
    struct trace_totals *totals = &trace->audience->totals;
    uint64_t delay_ns = record__number(end, TAG_OVERHEAD_NS, UINT64_MAX);
    uint64_t traced_ns =
        record__number(end, TAG_DURATION_NS, end->time_ns - trace->nesting.origin_ns);
    if (delay_ns == UINT64_MAX)
        return;
    /* Where nearly all the time went to probes, what is left of it is mostly error. */
    double left_ns = (double)traced_ns - (double)delay_ns;
    double overhead =
        left_ns * MAX_OVERHEAD > (double)delay_ns ? (double)delay_ns / left_ns : MAX_OVERHEAD;
    if (totals->has_overhead && overhead <= totals->overhead)
        return;
    totals->has_overhead = true;
    totals->overhead = overhead;
    totals->delay_ns = delay_ns;
    snprintf(totals->costliest, sizeof(totals->costliest), "%s", record__text(end, TAG_NAME));
}

static void take_end(struct trace *trace, const struct gt_header *record)
{
    trace->has_ended = true;
    take_overhead(trace, record);
    /* Threads that were still losing calls had no chance to say so. */
    uint64_t lost = record__number(record, TAG_LOST_CALLS, 0);
    if (lost > trace->lost_calls)
        tell_loss(trace, record, lost - trace->lost_calls);
    uint64_t unspilled = record__number(record, TAG_UNSPILLED, 0);
    if (unspilled)
        trace__note(trace, "info",
                    xasprintf("%s returns or exits were dropped without trace, so calls shown as "
                              "unwound or in flight may have returned; raise --ring-size",
                              units__grouped(unspilled).text));
}

static void advance(struct trace *trace, uint64_t monotonic_ns)
{
    uint64_t now_ns = nesting__time(&trace->nesting, monotonic_ns);
    if (now_ns > trace->now_ns)
        trace->now_ns = now_ns;
    audience__advance(trace->audience, now_ns);
}

int trace__enter(struct trace *trace, const struct gt_entry *entry, const struct probe *probe,
                 struct error *error)
{
    if (probe && nesting__enter(&trace->nesting, entry, probe))
        return 0;
    return error__set(error, -EBADMSG, "a call's entry is malformed, or too many are open at once");
}

int trace__exit(struct trace *trace, const struct gt_exit *exit, struct error *error)
{
    return nesting__exit(&trace->nesting, exit)
               ? 0
               : error__set(error, -EBADMSG, "a call's exit is malformed");
}

static int take_entry(struct trace *trace, const struct gt_entry *entry, struct error *error)
{
    return trace__enter(trace, entry, stream_definitions__probe(&trace->definitions, entry->probe),
                        error);
}

int trace__take(struct trace *trace, const struct gt_header *record, struct error *error)
{
    if (record->size < record__least_size(record->kind) || trace->has_ended ||
        !trace->start != (record->kind == RECORD_START))
        return error__set(error, -EBADMSG, "a record of kind %d is too short or out of place",
                          record->kind);
    if (trace->nesting.processes.count > MAX_PROCESSES)
        return error__set(error, -EBADMSG, "over %u processes are running at once", MAX_PROCESSES);
    if (record__tells_time(record))
        advance(trace, record->time_ns);

    switch (record->kind) {
    case GT_RECORD_ENTRY:
        return take_entry(trace, (const void *)record, error);
    case GT_RECORD_EXIT:
        return trace__exit(trace, (const void *)record, error);
    case GT_RECORD_LOST_EXIT:
        nesting__lose_exit(&trace->nesting, ((const struct gt_exit *)record)->sequence);
        break;
    case GT_RECORD_LOSS:
        tell_loss(trace, record, ((const struct gt_loss *)record)->calls);
        nesting__lose_calls(&trace->nesting, record->pid, record->tid);
        break;
    case GT_RECORD_TASK:
        tasks__take(&trace->nesting, (const void *)record, trace->now_ns);
        break;
    case RECORD_START:
        return take_start(trace, record, error);
    case RECORD_STACK:
        nesting__take_stack(&trace->nesting, record);
        break;
    case GT_RECORD_SAMPLE:
        take_sample(trace, (const void *)record);
        break;
    case RECORD_PAUSE:
        nesting__miss_markers(&trace->nesting);
        break;
    case RECORD_PROBE_OFF:
        nesting__end_probe(&trace->nesting,
                           stream_definitions__probe(&trace->definitions,
                                                     (uint32_t)record__number(record, TAG_ID, 0)));
        break;
    case RECORD_LIBRARY:
    case RECORD_PROBE:
        return stream_definitions__add(&trace->definitions, record, error);
    case RECORD_CARRIED_CALL:
        return trace__take_carried_call(trace, record, error);
    case RECORD_RESUME:
    case RECORD_CUT:
        trace__take_part_edge(trace, record);
        break;
    case RECORD_PROCESS:
        tasks__describe(&trace->nesting, record);
        break;
    case RECORD_SYMBOL:
        process__add_symbol(nesting__process(&trace->nesting, record->pid), record);
        break;
    case RECORD_NOTE:
        take_note(trace, record);
        break;
    case RECORD_CALL_LEFT:
        nesting__call_left(&trace->nesting, record__number(record, TAG_SEQUENCE, 0));
        break;
    case RECORD_END:
        take_end(trace, record);
        break;
    case RECORD_TICK:
        break;
    default:
        debug(DEBUG_TRACE, "skipping a record of kind %d", record->kind);
    }
    return 0;
}

bool trace__end(struct trace *trace)
{
    nesting__finish(&trace->nesting, trace->now_ns);
    if (trace->nesting.late_exits)
        trace__note(trace, "info",
                    xasprintf("%s of the calls shown as left without a return did return later; "
                              "the program switches stacks in a way that confuses their nesting",
                              units__grouped(trace->nesting.late_exits).text));
    table__remove(&trace->audience->open, trace->nesting.stream, 0);
    stream_definitions__free(&trace->definitions);
    trace->audience->totals.is_truncated |= !trace->has_ended;
    return trace->has_ended;
}

static void note_unmatched_globs(struct trace *trace)
{
    const struct probes *probes = &trace->own_definitions.probes;
    vec_each (glob, &probes->marker_filter.only)
        if (probes__await_marker(probes, *glob))
            audience__note(trace->audience,
                           &(struct trace_note){.kind = "info", .time_ns = trace->now_ns},
                           "-f '%s' matches no probed function, and no marker that ran; gputrace "
                           "list --detail 3 shows the functions",
                           *glob);
}

void trace__finish(struct trace *trace)
{
    struct audience *audience = trace->audience;
    if (!trace->start) {
        trace_info__read(&trace->info, NULL);
        audience__start(audience, &trace->info);
    }
    note_unmatched_globs(trace);
    trace__end(trace);
    audience__tell(audience, finish, &audience->totals);
}

const struct nesting *trace__nesting(const struct trace *trace)
{
    return &trace->nesting;
}

void trace__free(struct trace *trace)
{
    if (!trace)
        return;
    /* One that was never finished still has to let go of its calls, though nobody is told. */
    trace->nesting.audience = &(struct audience){0};
    nesting__finish(&trace->nesting, 0);
    stream_definitions__free(&trace->definitions);
    definitions__free(&trace->own_definitions);
    table__free(&trace->hidden_twins, free);
    free(trace->start);
    free(trace);
}
