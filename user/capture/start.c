/* Starting a capture: loading the programs, and joining up its parts. */
#include <errno.h>
#include <sys/utsname.h>

#include "base/units.h"
#include "base/version.h"
#include "capture/capture_private.h"
#include "capture/explain.h"

/* Under a budget, a polling loop must be noticed within a few hundred calls. */
#define BUDGET_WAKE_BYTES ((uint64_t)64 << 10)

static void pass_on(void *context, const struct gt_header *record)
{
    struct capture *capture = context;
    capture->saw_calls |= record->kind == GT_RECORD_ENTRY;
    capture->sink.take(capture->sink.context, record);
}

static void post_start(struct capture *capture)
{
    struct utsname system;
    uname(&system);
    struct buffer record = {0};
    record__begin(&record, RECORD_START, clock_ns(CLOCK_MONOTONIC), 0);
    record__add_number(&record, TAG_REALTIME_NS, clock_ns(CLOCK_REALTIME));
    record__add_text(&record, TAG_VERSION, GPUTRACE_VERSION);
    record__add_text(&record, TAG_HOST, system.nodename);
    record__add_text(&record, TAG_KERNEL, system.release);
    record__add_number(&record, TAG_ARGUMENT_REGISTERS, GT_ARGUMENT_REGISTERS);
    for (size_t i = 0; i < capture->counters.count; i++)
        record__add_text(&record, TAG_COUNTER, capture->counters.names[i]);
    record__add(&record, TAG_LAYOUT, &capture->counters.layout, sizeof(capture->counters.layout));
    const struct sampling *sampling = &capture->session.settings->sampling;
    if (sampling->event.name) {
        record__add_text(&record, TAG_SAMPLED, sampling->event.name);
        record__add_number(&record, TAG_PERIOD, sampling->period);
    }
    outbox__post(&capture->session.outbox, &record);
}

/* Classic uprobes take a descriptor a site. */
static void raise_file_limit(void)
{
    struct rlimit limit;
    if (!getrlimit(RLIMIT_NOFILE, &limit)) {
        limit.rlim_cur = limit.rlim_max;
        setrlimit(RLIMIT_NOFILE, &limit);
    }
}

static int calibrate(struct capture *capture, struct error *error)
{
    struct session *session = &capture->session;
    probe_costs__measure(&session->costs, session, capture->ring, &capture->events);
    if (session->costs.is_measured || !session->settings->budget)
        return 0;
    return error__set(
        error, -ENOTSUP,
        "cannot keep a budget: the probes' cost could not be measured here; do without --budget");
}

static int load(struct capture *capture, struct error *error)
{
    struct session *session = &capture->session;
    const struct capture_settings *settings = session->settings;
    raise_file_limit();
    struct counter_plan *counters = &capture->counters;
    int result = counter_plan__make(counters, settings->has_counters ? &settings->counters : NULL,
                                    settings->resources, error);
    if (result)
        return result;
    struct gt_config config = {
        .ring_bytes = settings->ring_bytes,
        .wake_bytes = settings->budget && settings->ring_bytes / 8 > BUDGET_WAKE_BYTES
                          ? BUDGET_WAKE_BYTES
                          : settings->ring_bytes / 8,
        .event_slot_count = counters->event_count,
        .task_slot_count = counters->task_slot_count,
        .takes_stacks = settings->stacks,
        .takes_samples = settings->sampling.event.name != NULL,
        .owner_only = !session->invoker->is_root,
        .owner_uid = session->invoker->uid,
        .owner_gid = session->invoker->gid,
        .trace_everyone = capture_settings__trace_everyone(settings),
        .follow_children = !settings->no_children,
    };
    memcpy(config.task_slots, counters->task_slots, sizeof(config.task_slots));
    result = programs__load(&session->programs, config, &session->features, error);
    if (!result)
        result = counter_plan__open(counters, programs__map(session->programs, MAP_EVENTS),
                                    &capture->events, error);
    if (!result && config.takes_samples)
        result = sampling__open(&settings->sampling, programs__sampler(session->programs),
                                &capture->events, error);
    if (!result)
        result = ring__open(&capture->ring, session->programs, &session->outbox, error);
    return result;
}

static int attach(struct capture *capture, const struct capture_inputs *inputs, struct error *error)
{
    watcher__init(&capture->watcher, &capture->session);
    ring__wake_on(capture->ring, capture->watcher.finished_fd);
    capture->namer =
        (struct namer){.spaces = &capture->session.spaces,
                       .registry = &capture->watcher.targets.attachments.registry,
                       .sink = {pass_on, capture},
                       .slot_bytes = capture->counters.layout.slot_count * sizeof(uint64_t)};
    capture->overhead =
        (struct overhead){.registry = capture->namer.registry, .costs = &capture->session.costs};
    capture->budget = budget__make(inputs->settings->budget, clock_ns(CLOCK_MONOTONIC));
    post_start(capture);
    int result = capture__attach_first(capture, inputs, error);
    if (!result)
        result = explain__check_globs(&capture->watcher, error);
    if (result)
        return result;
    if (!capture_settings__trace_everyone(inputs->settings))
        capture->started_ns = clock_ns(CLOCK_MONOTONIC);
    explain__start(&capture->watcher, &capture->counters);
    if (inputs->settings->resources)
        capture->nvml = nvml__start(&capture->session.outbox);
    return watcher__start(&capture->watcher, error);
}

static int choose_libraries(struct session *session, struct api_catalog *catalog,
                            struct error *error)
{
    const char *search_path = invoker__getenv(session->invoker, "LD_LIBRARY_PATH");
    int result =
        library_choice__init(&session->choice, session->settings, catalog, search_path, error);
    if (result != -EACCES)
        return result;
    struct credentials own;
    library_choice__free(&session->choice);
    invoker__borrow(session->invoker, &own);
    result = library_choice__init(&session->choice, session->settings, catalog, search_path, error);
    invoker__restore(session->invoker, &own);
    return result;
}

int capture__start(struct capture **started, const struct capture_inputs *inputs,
                   struct error *error)
{
    const struct capture_settings *settings = inputs->settings;
    const struct invoker *invoker = inputs->invoker;
    struct capture *capture = xcalloc(1, sizeof(*capture));
    struct session *session = &capture->session;
    capture->sink = inputs->sink;
    session->settings = settings;
    session->invoker = invoker;
    session->rules = (struct selection_rules){
        .filter = &capture->filter,
        .returns = settings->returns,
        .trusts_only_builtins = !invoker->is_root && (!settings->no_children ||
                                                      capture_settings__trace_everyone(settings)),
        .describes_devices = settings->resources,
        .matched_globs = &capture->matched_globs,
    };
    capture->asked = capture->filter = settings->filter;
    outbox__init(&session->outbox);
    spaces__init(&session->spaces);

    int result = capture__check_permission(inputs, error);
    if (!result)
        result = choose_libraries(session, inputs->catalog, error);
    if (!result)
        result = kernel_features__detect(&session->features, getenv("GPUTRACE_WITHOUT"), error);
    if (!result)
        result = load(capture, error);
    if (!result)
        result = calibrate(capture, error);
    if (!result)
        result = attach(capture, inputs, error);
    if (result)
        capture__free(capture);
    else
        *started = capture;
    return result;
}
