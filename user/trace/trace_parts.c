/* Replays what a part of a rotated recording carries over from the one before: see carry.c. */
#include <errno.h>

#include "base/units.h"
#include "trace/trace_private.h"

static void order_counters(const struct trace *trace, uint64_t *counters)
{
    uint64_t own[GT_MAX_COUNTERS];
    memcpy(own, counters, sizeof(own));
    for (unsigned i = 0; i < trace->nesting.counter_count; i++)
        counters[i] = trace->counter_order[i] < 0 ? 0 : own[trace->counter_order[i]];
}

static const struct probe *hidden_twin(struct trace *trace, const struct probe *probe)
{
    struct probe *twin = table__get(&trace->hidden_twins, (uintptr_t)probe, 0);
    if (!twin) {
        twin = xmemdup(probe, sizeof(*probe));
        twin->is_hidden = twin->is_support = true;
        table__put(&trace->hidden_twins, (uintptr_t)probe, 0, twin);
    }
    return twin;
}

static const void *inner_record(const struct gt_header *record, enum record_tag tag, unsigned kind)
{
    size_t size;
    const struct gt_header *inner = record__field(record, tag, 0, &size);
    return size >= record__least_size(kind) && size % 8 == 0 && inner->size == size ? inner : NULL;
}

/* One that had ended is here only for what it set up, such as a kernel's name. */
int trace__take_carried_call(struct trace *trace, const struct gt_header *record,
                             struct error *error)
{
    const struct gt_entry *entry = inner_record(record, TAG_ENTRY, GT_RECORD_ENTRY);
    const struct gt_exit *exit = inner_record(record, TAG_EXIT, GT_RECORD_EXIT);
    if (!entry)
        return error__set(error, -EBADMSG, "a call from an earlier part is malformed");
    const struct probe *probe = stream_definitions__probe(&trace->definitions, entry->probe);
    int result =
        trace__enter(trace, entry, probe && exit ? hidden_twin(trace, probe) : probe, error);
    if (result || exit)
        return result ? result : trace__exit(trace, exit, error);
    struct call *call = table__get(&trace->nesting.open, entry->sequence, 0);
    size_t size;
    const void *counters = record__field(record, TAG_NESTED_COUNTERS, 0, &size);
    if (call && size == sizeof(call->nested_counters)) {
        call->nested_ns = record__number(record, TAG_DURATION_NS, 0);
        memcpy(call->nested_counters, counters, size);
        order_counters(trace, call->nested_counters);
    }
    return 0;
}

void trace__take_part_edge(struct trace *trace, const struct gt_header *record)
{
    unsigned long long part = record__number(trace->start, TAG_PART, 0);
    double seconds = (double)trace->now_ns / NS_PER_S;
    trace->has_ended = record->kind == RECORD_CUT;
    if (trace->has_ended) {
        trace__note(trace, "rotated",
                    xasprintf("the trace goes on from %.3f s in a part that is not replayed here; "
                              "calls that were open then are shown as in flight",
                              seconds));
        return;
    }
    trace->lost_calls = record__number(record, TAG_LOST_CALLS, 0);
    trace__note(trace, "rotated",
                xasprintf("part %llu starts at %.3f s; calls that ended before then are in the "
                          "part before it",
                          part, seconds));
}
