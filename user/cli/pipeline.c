#include "cli/pipeline.h"

#include "base/units.h"
#include "trace/nesting.h"

/* Longer than the capture leaves between its ticks, while it gives any. */
#define QUIET_NS (200 * NS_PER_MS)
#define PATIENCE_MS 250

/* It goes to the outputs alone, so its kind is none that a recording has. */
#define STEERING_KIND 255
struct steering {
    struct gt_header header;
    enum output_command command;
    unsigned depth;
    struct function_filter filter;
};

int pipeline__open(struct pipeline *pipeline, const struct invocation *invocation,
                   struct error *error)
{
    *pipeline = (struct pipeline){0};
    return destinations__open(&pipeline->destinations, invocation, error);
}

static void obey(struct pipeline *pipeline, const struct steering *steering)
{
    uint64_t now_ns = nesting__time(trace__nesting(pipeline->trace), steering->header.time_ns);
    trace__filter_markers(pipeline->trace, &steering->filter);
    if (steering->command == OUTPUTS_SET_DEPTH)
        pipeline->outputs.audience.filter.depth = steering->depth;
    else if (steering->command != OUTPUTS_GO_ON)
        outputs__write_tallies(&pipeline->outputs, now_ns,
                               steering->command == OUTPUTS_FLUSH_TALLIES);
}

static void show(void *context, const struct gt_header *record)
{
    struct pipeline *pipeline = context;
    if (record->kind == STEERING_KIND)
        obey(pipeline, (const void *)record);
    else if (!pipeline->failure)
        pipeline->failure = trace__take(pipeline->trace, record, &pipeline->error);
}

static void flush_outputs(void *context)
{
    struct pipeline *pipeline = context;
    if (!outputs__flush(&pipeline->outputs) || pipeline->failure)
        pipeline->has_failed = true;
}

void pipeline__begin(struct pipeline *pipeline)
{
    outputs__begin(&pipeline->outputs, &pipeline->destinations);
    pipeline->trace = trace__new(&pipeline->outputs.audience);
    trace__filter_markers(pipeline->trace,
                          &pipeline->destinations.invocation->options.capture.filter);
    if (pipeline->destinations.recording)
        pipeline->archive = archive__new(&pipeline->destinations);
    if (pipeline->archive && pipeline->destinations.outputs.count)
        pipeline->relay = relay__new((struct record_sink){show, pipeline}, flush_outputs);
}

static void give_to_outputs(struct pipeline *pipeline, const struct gt_header *record)
{
    if (pipeline->relay)
        relay__take(pipeline->relay, record);
    else
        show(pipeline, record);
}

void pipeline__take(void *context, const struct gt_header *record)
{
    struct pipeline *pipeline = context;
    pipeline->has_taken = true;
    if (pipeline->archive)
        archive__take(pipeline->archive, record);
    give_to_outputs(pipeline, record);
}

/* A hung program makes no records, and its intervals must still end. */
static void keep_time(struct pipeline *pipeline)
{
    struct gt_header tick = {sizeof(tick), RECORD_TICK, .time_ns = clock_ns(CLOCK_MONOTONIC)};
    if (pipeline->has_taken)
        pipeline->taken_ns = tick.time_ns;
    else if (tick.time_ns - pipeline->taken_ns >= QUIET_NS)
        give_to_outputs(pipeline, &tick);
    pipeline->has_taken = false;
}

bool pipeline__flush(struct pipeline *pipeline)
{
    bool is_recording_sound = !pipeline->archive || archive__flush(pipeline->archive, false);
    if (pipeline->outputs.interval_ns)
        keep_time(pipeline);
    if (pipeline->relay)
        relay__flush(pipeline->relay);
    else
        flush_outputs(pipeline);
    return is_recording_sound && !pipeline->has_failed;
}

bool pipeline__steer(struct pipeline *pipeline, const char *text, enum output_command command,
                     unsigned depth, const struct function_filter *filter)
{
    struct steering steering = {
        {sizeof(steering), STEERING_KIND, .time_ns = clock_ns(CLOCK_MONOTONIC)},
        command,
        depth,
        *filter};
    struct buffer note = {0};
    record__begin(&note, RECORD_NOTE, steering.header.time_ns, 0);
    record__add_text(&note, TAG_KIND, "control");
    record__add_text(&note, TAG_TEXT, text);
    pipeline__take(pipeline, (const void *)note.bytes);
    buffer__free(&note);
    give_to_outputs(pipeline, &steering.header);
    if (pipeline->archive)
        archive__flush(pipeline->archive, true);
    pipeline__flush(pipeline);
    return !pipeline->relay || relay__drain(pipeline->relay, PATIENCE_MS);
}

int pipeline__close(struct pipeline *pipeline, struct error *error)
{
    int result = pipeline->archive ? archive__close(pipeline->archive, error) : 0;
    relay__free(pipeline->relay);
    if (pipeline->trace)
        trace__finish(pipeline->trace);
    outputs__free(&pipeline->outputs);
    trace__free(pipeline->trace);
    if (!result && pipeline->failure)
        result = error__set(error, pipeline->failure, "%s", pipeline->error.text);
    struct error later;
    int closed = destinations__close(&pipeline->destinations, result ? &later : error);
    return result ? result : closed;
}
