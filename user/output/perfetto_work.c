#include "output/perfetto_work.h"

#include "output/perfetto_device.h"

void perfetto_work__begin(struct perfetto_stream *stream, const struct call *call)
{
    const struct work *work = call->work;
    if (!work)
        return;
    if (work->kernel)
        perfetto__annotate_text(stream, PERFETTO_IN_EVENT, "kernel", work->kernel->name);
    if (work->has_bytes)
        perfetto__annotate_number(stream, PERFETTO_IN_EVENT, "bytes", work->bytes);
    if (work->has_flops)
        perfetto__annotate_number(stream, PERFETTO_IN_EVENT, "flops", work->flops);
    if (work->waited.forgotten)
        perfetto__annotate_number(stream, PERFETTO_IN_EVENT, "arrows_left_out",
                                  work->waited.forgotten);
    const struct operation *own = work->operation;
    if (own && own->id == call->id && work->has_effect && !own->is_recorded && !own->has_parts &&
        !work->is_wait)
        perfetto__start_flow(stream, call->id);
    if (own && own->id == call->id && own->device.is_expected && !own->device.is_void)
        perfetto__start_flow(stream, PERFETTO_DEVICE_FLOW(call->id));
}

/* At the slice's end, since the work may have been asked for inside it. */
void perfetto_work__end(struct perfetto_stream *stream, const struct call *call)
{
    if (!call->work)
        return;
    uint64_t last = 0;
    vec_each (each, &call->work->waited.held) {
        /* What ran from a list or a graph has one arrow, from the call that ran that. */
        uint64_t source = (*each)->submit_id ? (*each)->submit_id : (*each)->id;
        /* A wait that failed leaves the arrow to a later one. */
        bool covers = (*each)->is_done || call->end == CALL_IN_FLIGHT;
        if (!covers || source == call->id || source == last)
            continue;
        perfetto__end_flow(stream, source);
        last = source;
    }
}

void perfetto_work__count_memory(struct perfetto_tracks *tracks, const struct call *call)
{
    if (!call->work || !call->work->changes.count)
        return;
    uint64_t end_ns = call->start_ns + call->duration_ns;
    struct process_tracks *process =
        perfetto_tracks__process(tracks, call->process, call->start_ns);
    for (int kind = 0; kind < MEMORY_KINDS; kind++) {
        struct counter_track *memory = &process->memory[kind];
        if (memory->value == call->work->live_bytes[kind])
            continue;
        if (!memory->track) {
            char *name = xasprintf("%s memory", memory_kind__name(kind));
            memory->track =
                perfetto__track(tracks->stream, end_ns, process->track, name, PERFETTO_BYTES);
            free(name);
        }
        memory->value = call->work->live_bytes[kind];
        /* Threads' returns can arrive out of order, and the last value must stay the last. */
        memory->time_ns = end_ns > memory->time_ns ? end_ns : memory->time_ns;
        perfetto__counter(tracks->stream, memory->time_ns, memory->track, memory->value);
    }
}
