#include "capture/capture.h"

#include <errno.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "agent/hold_protocol.h"
#include "base/units.h"
#include "base/version.h"
#include "capture/device_helpers.h"
#include "capture/explain.h"
#include "capture/in_progress.h"
#include "capture/injection.h"
#include "capture/nvml.h"
#include "capture/overhead.h"
#include "capture/ring.h"

/* Ticks let outputs notice that a call has stayed open. Once all is quiet they would only make a
 * recording grow. */
#define TICK_NS (100 * NS_PER_MS)
#define SWEEP_NS NS_PER_S
#define QUIET_NS (2 * NS_PER_S)
/* For a probe that was already running when the stop flag was set. */
#define SETTLE_US 2000
/* Under a budget, a polling loop must be noticed within a few hundred calls. */
#define BUDGET_WAKE_BYTES ((uint64_t)64 << 10)

struct capture {
    struct session session;
    struct name_table matched_globs;
    struct function_filter asked, filter; /* the second also lacks what the budget took off */
    string_list taken_off;
    struct overhead overhead;
    struct counter_plan counters;
    fd_list events;
    struct watcher watcher;
    struct ring *ring;
    struct nvml *nvml;
    struct record_sink sink;
    struct namer namer;
    watched_calls in_progress;
    uint64_t swept_ns;
    bool saw_calls, is_behind;
    uint64_t active_ns, ticked_ns;
    _Atomic uint64_t halted_ns;
};

static int check_target(const struct invoker *invoker, pid_t pid, struct error *error)
{
    long process = procfs__status_number(pid, "Tgid");
    if (process < 0)
        return error__set(error, -ESRCH, "no process has pid %d; ps or pgrep shows the right one",
                          pid);
    if (process != pid)
        return error__set(error, -ESRCH, "%d is a thread; give its process, -p %ld", pid, process);
    if (pid == getpid())
        return error__set(error, -EINVAL, "pid %d is gputrace itself; name another process", pid);
    if (procfs__status_number(pid, "VmSize") < 0 && procfs__status_number(pid, "Threads") <= 1)
        return error__set(error, -ESRCH,
                          "pid %d has ended or is a kernel thread; name a running program", pid);
    if (!invoker__may_debug(invoker, pid))
        return error__set(error, -EPERM,
                          "no permission to debug pid %d, and so none to trace it; use sudo", pid);
    return 0;
}

static int check_permission(const struct capture_inputs *inputs, struct error *error)
{
    int result = privilege__check_for_tracing(error);
    vec_each (pid, &inputs->settings->pids)
        if (!result)
            result = check_target(inputs->invoker, *pid, error);
    if (result || inputs->invoker->is_root || !capture_settings__trace_everyone(inputs->settings))
        return result;
    struct buffer scope = {0};
    buffer__read_file(&scope, "/proc/sys/kernel/yama/ptrace_scope", 16);
    if (strtol(buffer__string(&scope), NULL, 10) > 0)
        result = error__set(error, -EPERM,
                            "kernel.yama.ptrace_scope lets you debug only what you launch; "
                            "give a command, or use sudo");
    buffer__free(&scope);
    return result;
}

static void pass_on(void *context, const struct gt_header *record)
{
    struct capture *capture = context;
    capture->saw_calls |= record->kind == GT_RECORD_ENTRY;
    capture->sink.take(capture->sink.context, record);
}

static void take_record(void *context, const struct gt_header *record)
{
    struct capture *capture = context;
    if (!capture->namer.registry)
        return; /* the calibration's */
    overhead__take(&capture->overhead, record);
    if (capture->in_progress.count && record->kind == GT_RECORD_ENTRY)
        in_progress__confirm(&capture->in_progress, record, capture->sink);
    namer__take(&capture->namer, record);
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

static void drain_calibration(void *context)
{
    ring__drain(((struct capture *)context)->ring);
}

static int calibrate(struct capture *capture, struct error *error)
{
    struct session *session = &capture->session;
    probe_costs__measure(&session->costs, session, &capture->events, drain_calibration, capture);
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
        result = ring__open(&capture->ring, session->programs, &session->outbox,
                            (struct record_sink){take_record, capture}, error);
    return result;
}

static int add_process(struct session *session, pid_t pid, struct error *error)
{
    int result = programs__set_process(session->programs, pid, &(struct gt_process){0}, true);
    if (result)
        return error__set(error, result, "cannot follow pid %d: %s; name fewer processes", pid,
                          strerror(-result));
    /* Had it ended just before, nothing would ever take it out again. */
    return check_target(session->invoker, pid, error);
}

/* Probing a file before it is loaded leaves no window. A bare name stands for whichever copies a
 * process does load, so there the search is only a good guess. */
static int prepare_named_files(struct capture *capture, pid_t pid, struct error *error)
{
    const struct capture_settings *settings = capture->session.settings;
    vec_each (named, &capture->session.choice.named) {
        bool is_guess = !named->is_path && pid;
        if (is_guess && (named->was_seen || (settings->command && !settings->no_hold)))
            continue;
        for (size_t i = 0; i < named->files.count && !(is_guess && i); i++) {
            int result =
                targets__prepare_file(&capture->watcher.targets, pid, named->files.items[i], error);
            if (result)
                return result;
        }
    }
    return 0;
}

static void keep(void *records, const struct gt_header *record)
{
    buffer__add(records, record, record->size);
}

/* By way of the outbox, since the sink is not ready yet. */
static void report_calls_in_progress(struct capture *capture, struct thread_stacks *stacks)
{
    struct buffer records = {0};
    struct record_sink sink = capture->namer.sink;
    capture->namer.sink = (struct record_sink){keep, &records};
    in_progress__report(stacks, &capture->namer, &capture->in_progress);
    capture->namer.sink = sink;
    outbox__post(&capture->session.outbox, &records);
    if (stacks->missed)
        outbox__note(
            &capture->session.outbox, "skipped", 0,
            "the stack of %zu thread%s could not be read to its end, so a call that was already in "
            "progress there may not be shown",
            stacks->missed, plural(stacks->missed));
}

static int attach_to_running(struct capture *capture, struct error *error)
{
    struct session *session = &capture->session;
    int result = 0;
    vec_each (pid, &session->settings->pids)
        if (!result)
            result = add_process(session, *pid, error);
    if (result)
        return result;
    struct thread_stacks stacks;
    thread_stacks__take(&stacks, session->programs, &session->settings->pids);
    vec_each (pid, &session->settings->pids)
        if (!result)
            result = targets__scan(&capture->watcher.targets, *pid, NOTHING_MISSED, error);
    vec_each (pid, &session->settings->pids)
        if (!result)
            result = prepare_named_files(capture, *pid, error);
    if (!result)
        report_calls_in_progress(capture, &stacks);
    thread_stacks__free(&stacks);
    return result ? result : library_choice__check_found(&session->choice, error);
}

static int attach_to_everyone(struct capture *capture, struct error *error)
{
    int result = prepare_named_files(capture, 0, error);
    if (result)
        return result;
    watcher__scan_all(&capture->watcher, NOTHING_MISSED);
    return library_choice__check_found(&capture->session.choice, error);
}

static void make_room_for_tls(struct launch *launch, const struct invoker *invoker)
{
    static const char tunable[] = "glibc.rtld.optional_static_tls=";
    const char *theirs = invoker__getenv(invoker, "GLIBC_TUNABLES");
    const char *set = theirs ? strstr(theirs, tunable) : NULL;
    unsigned long usual = set ? strtoul(set + strlen(tunable), NULL, 0) : 512;
    char *setting = xasprintf("%s%lu", tunable, usual + HOLD_EXTRA_TLS_BYTES);
    launch__append_env(launch, "GLIBC_TUNABLES", setting);
    free(setting);
}

static int attach_to_command(struct capture *capture, const struct capture_inputs *inputs,
                             struct error *error)
{
    struct watcher *watcher = &capture->watcher;
    struct launch *launch = inputs->launch;
    if (!inputs->settings->no_hold && hold__open(&watcher->hold, error)) {
        outbox__note(&capture->session.outbox, "info", 0,
                     "%s, so a library's first calls may be missed", error->text);
    } else if (!inputs->settings->no_hold) {
        launch__append_env(launch, "LD_AUDIT", watcher->hold.library_path);
        launch__setenv(launch, HOLD_VARIABLE, watcher->hold.setting);
        make_room_for_tls(launch, inputs->invoker);
        watcher->targets.windows.expects_holds = true;
    }
    injection__prepare(launch, &capture->session);
    int result = launch__fork(launch, inputs->invoker, inputs->inherited, error);
    watcher->command = launch->pid;
    if (!result)
        result = programs__set_process(capture->session.programs, launch->pid,
                                       &(struct gt_process){0}, true);
    if (!result)
        result = prepare_named_files(capture, launch->pid, error);
    /* A static program has no linker to hold it. A script is no ELF file, which is fine. */
    struct error unused;
    char *program = result ? NULL : realpath(launch->program, NULL);
    if (program)
        targets__prepare_file(&watcher->targets, launch->pid, program, &unused);
    free(program);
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
        (struct overhead){.registry = capture->namer.registry, .budget = inputs->settings->budget};
    post_start(capture);
    int result = inputs->launch                 ? attach_to_command(capture, inputs, error)
                 : inputs->settings->pids.count ? attach_to_running(capture, error)
                                                : attach_to_everyone(capture, error);
    if (!result)
        result = explain__check_globs(&capture->watcher, error);
    if (result)
        return result;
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

    int result = check_permission(inputs, error);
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

static void deliver_new(struct capture *capture, struct buffer *record)
{
    outbox__post(&capture->session.outbox, record);
    outbox__deliver(&capture->session.outbox, capture->sink);
}

/* A loss of no calls says that what is known of memory and queues may be out of date. */
static void post_gap(struct capture *capture)
{
    struct gt_loss gap = {
        .header = {sizeof(gap), GT_RECORD_LOSS, .time_ns = clock_ns(CLOCK_MONOTONIC)}};
    struct buffer record = {0};
    buffer__add(&record, &gap, sizeof(gap));
    programs__spill(capture->session.programs, &record);
}

static int relink(struct capture *capture, struct error *error)
{
    struct targets *targets = &capture->watcher.targets;
    watcher__suspend(&capture->watcher);
    if (capture->session.relinks++)
        vec_free(&capture->filter.never);
    capture->filter = capture->asked;
    capture->filter.never = (string_list){0};
    vec_each (glob, &capture->asked.never)
        vec_push(&capture->filter.never, *glob);
    vec_each (name, &capture->taken_off)
        vec_push(&capture->filter.never, *name);
    int result = 0;
    vec_each (image, &targets->images.all)
        if (!result && !(*image)->is_overwritten)
            result = attachments__relink(&targets->attachments, *image, &targets->closing, error);
    if (capture->session.features.uprobe_multi)
        links__close_at_once(&targets->closing);
    int started = watcher__start(&capture->watcher, error);
    return result ? result : started;
}

static void keep_budget(struct capture *capture, uint64_t now_ns)
{
    probe_list victims = {0};
    overhead__choose_victims(&capture->overhead, now_ns, &victims);
    if (!victims.count)
        return;
    struct buffer names = {0};
    bool leaves_gap = false;
    vec_each (probe, &victims) {
        const struct probe_facts *facts = probe_registry__facts(capture->namer.registry, *probe);
        buffer__printf(&names, "%s%s", names.size ? ", " : "", facts->name);
        vec_push(&capture->taken_off, facts->symbol);
        leaves_gap |= facts->function->roles & ~(1U << API_ROLE_SYNC);
    }
    struct error error;
    if (relink(capture, &error))
        outbox__note(&capture->session.outbox, "skipped", 0, "%s", error.text);
    outbox__note(&capture->session.outbox, "budget", 0,
                 "to keep the overhead under %g%%, the probes are off from here on, and the calls "
                 "not counted, for %s",
                 100 * capture->overhead.budget, buffer__string(&names));
    if (leaves_gap)
        post_gap(capture);
    overhead__restart(&capture->overhead, clock_ns(CLOCK_MONOTONIC));
    buffer__free(&names);
    vec_free(&victims);
}

bool capture__read(struct capture *capture, int timeout_ms)
{
    if (!capture->is_behind)
        ring__wait(capture->ring, timeout_ms);
    uint64_t now_ns = clock_ns(CLOCK_MONOTONIC), before = ring__records_read(capture->ring);
    capture->is_behind = !ring__drain(capture->ring);
    if (ring__records_read(capture->ring) != before || !capture->active_ns)
        capture->active_ns = now_ns;
    if (!capture->is_behind && now_ns - capture->swept_ns >= SWEEP_NS) {
        in_progress__sweep(&capture->in_progress, &capture->namer, capture->session.programs);
        namer__tidy(&capture->namer);
        capture->swept_ns = now_ns;
    }
    if (capture->overhead.budget && !capture->session.is_halted)
        keep_budget(capture, now_ns);
    /* A tick promises that all that happened before it has been delivered. */
    if (!capture->is_behind && now_ns - capture->ticked_ns >= TICK_NS &&
        capture->ticked_ns < capture->active_ns + QUIET_NS) {
        struct buffer record = {0};
        record__begin(&record, RECORD_TICK, now_ns, 0);
        deliver_new(capture, &record);
        capture->ticked_ns = now_ns;
    }
    return !capture->watcher.is_finished;
}

void capture__pause(struct capture *capture, bool paused)
{
    programs__pause(capture->session.programs, paused);
    post_gap(capture);
}

int capture__refilter(struct capture *capture, const struct function_filter *filter,
                      struct error *error)
{
    capture->asked = *filter;
    return relink(capture, error);
}

void capture__halt(struct capture *capture)
{
    capture->session.is_halted = true;
    programs__stop(capture->session.programs);
    if (!capture->halted_ns)
        capture->halted_ns = clock_ns(CLOCK_MONOTONIC);
}

void capture__finish(struct capture *capture)
{
    /* The watcher's last look at the stacks must come while returns are still recorded. */
    if (!capture->halted_ns)
        watcher__stop(&capture->watcher);
    capture__halt(capture);
    watcher__stop(&capture->watcher);
    in_progress__sweep(&capture->in_progress, &capture->namer, capture->session.programs);
    usleep(SETTLE_US);
    while (!ring__drain(capture->ring))
        continue;
    struct gt_losses losses = programs__losses(capture->session.programs);
    nvml__stop(capture->nvml);
    capture->nvml = NULL;
    device_helpers__explain(&capture->session, &capture->watcher.targets.images);
    explain__end(&capture->watcher, &losses, capture->saw_calls);
    struct buffer record = {0};
    record__begin(&record, RECORD_END, capture->halted_ns, 0);
    record__add_number(&record, TAG_LOST_CALLS, losses.calls);
    record__add_number(&record, TAG_UNSPILLED, losses.unspilled);
    if (capture->session.costs.is_measured) {
        struct buffer names = {0};
        overhead__name_costliest(&capture->overhead, &names);
        record__add_number(&record, TAG_OVERHEAD_NS,
                           overhead__delay_ns(&capture->overhead) + capture->watcher.held_ns);
        record__add_text(&record, TAG_NAME, buffer__string(&names));
        buffer__free(&names);
    }
    deliver_new(capture, &record);
}

void capture__free(struct capture *capture)
{
    if (!capture)
        return;
    struct session *session = &capture->session;
    if (session->programs)
        programs__stop(session->programs);
    nvml__stop(capture->nvml);
    ring__close(capture->ring);
    if (capture->watcher.session)
        watcher__free(&capture->watcher, &capture->events);
    links__close_detached(&capture->events);
    programs__free(session->programs);
    vec_free(&capture->in_progress);
    overhead__free(&capture->overhead);
    vec_free(&capture->taken_off);
    if (session->relinks)
        vec_free(&capture->filter.never);
    namer__free(&capture->namer);
    spaces__free(&session->spaces);
    library_choice__free(&session->choice);
    name_table__free(&capture->matched_globs, NULL);
    outbox__free(&session->outbox);
    free(capture);
}
