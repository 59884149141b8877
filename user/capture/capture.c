/* Reading a capture, and ending it. */
#include <unistd.h>

#include "base/units.h"
#include "capture/capture_private.h"
#include "capture/explain.h"

/* How often the ring is looked at. Waking up is most of what an idle tracer costs. */
#define ROUND_NS (50 * NS_PER_MS)
#define QUIET_ROUND_NS (100 * NS_PER_MS)
/* Ticks let outputs notice that a call has stayed open. Once all is quiet they would only make a
 * recording grow. */
#define TICK_NS (100 * NS_PER_MS)
#define QUIET_NS (2 * NS_PER_S)
/* A busy target never lets the ring run empty, and there are other things to see to. */
#define BATCH_RECORDS 16384
#define BUDGET_BATCH_RECORDS 1024
#define SWEEP_NS NS_PER_S

static void deliver_new(struct capture *capture, struct buffer *record)
{
    outbox__post(&capture->session.outbox, record);
    outbox__deliver(&capture->session.outbox, capture->sink);
}

static void note_span(struct capture *capture, const struct gt_header *record)
{
    if (!capture->started_ns && record->kind == GT_RECORD_TASK)
        capture->started_ns = record->time_ns;
    if (record->kind == GT_RECORD_ENTRY)
        capture->ended_ns = 0;
    else if (record->kind == GT_RECORD_TASK &&
             ((const struct gt_task *)record)->event == GT_TASK_PROCESS_EXIT)
        capture->ended_ns = record->time_ns;
}

static void take_record(void *context, const struct gt_header *record)
{
    struct capture *capture = context;
    overhead__take(&capture->overhead, record);
    capture->saw_calls |= record->kind == GT_RECORD_PAUSED_CALL;
    if (record->kind == GT_RECORD_PACE || record->kind == GT_RECORD_PAUSED_CALL)
        return;
    note_span(capture, record);
    if (capture->in_progress.count && record->kind == GT_RECORD_ENTRY)
        in_progress__confirm(&capture->in_progress, record, capture->sink);
    namer__take(&capture->namer, record);
}

static bool drain(struct capture *capture)
{
    return ring__drain(capture->ring, (struct record_sink){take_record, capture},
                       capture->budget.fraction ? BUDGET_BATCH_RECORDS : BATCH_RECORDS);
}

/* The closing line would come too late for a job that is being held up. */
static void warn_of_overhead(struct capture *capture, uint64_t now_ns)
{
    if (capture->has_warned || overhead__recent_share(&capture->overhead, now_ns) < 0.5)
        return;
    struct buffer names = {0};
    overhead__name_costliest(&capture->overhead, &names);
    outbox__note(&capture->session.outbox, "overhead", 0,
                 "the probes are taking over half of a thread's time, most for %s; leave such "
                 "functions out with -x, or set a --budget",
                 buffer__string(&names));
    capture->has_warned = true;
    buffer__free(&names);
}

static uint64_t read_cpu_clock(pid_t pid)
{
    clockid_t clock;
    return clock_getcpuclockid(pid, &clock) ? 0 : clock_ns(clock);
}

static void await_records(struct capture *capture, uint64_t patience_ns)
{
    bool is_quiet = clock_ns(CLOCK_MONOTONIC) - capture->active_ns > NS_PER_S;
    uint64_t round_ns = is_quiet ? QUIET_ROUND_NS : ROUND_NS;
    uint64_t wait_ns = patience_ns < round_ns ? patience_ns : round_ns;
    ring__wait(capture->ring, (int)((wait_ns + NS_PER_MS - 1) / NS_PER_MS));
}

bool capture__read(struct capture *capture, uint64_t patience_ns)
{
    if (!capture->is_behind)
        await_records(capture, patience_ns);
    uint64_t now_ns = clock_ns(CLOCK_MONOTONIC), before = ring__records_read(capture->ring);
    capture->is_behind = !drain(capture);
    if (ring__records_read(capture->ring) != before || !capture->active_ns)
        capture->active_ns = now_ns;
    if (!capture->is_behind && now_ns - capture->swept_ns >= SWEEP_NS) {
        in_progress__sweep(&capture->in_progress, &capture->namer, capture->session.programs);
        namer__tidy(&capture->namer);
        capture->swept_ns = now_ns;
    }
    delay__weigh(&capture->overhead.delay, now_ns, read_cpu_clock);
    if (capture->budget.fraction && !capture->session.is_halted)
        capture__keep_budget(capture, now_ns);
    else
        warn_of_overhead(capture, now_ns);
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

void capture__halt(struct capture *capture)
{
    capture->session.is_halted = true;
    programs__stop(capture->session.programs);
    if (!capture->halted_ns)
        capture->halted_ns = clock_ns(CLOCK_MONOTONIC);
}

static void add_overhead(const struct capture *capture, struct buffer *end)
{
    struct buffer names = {0};
    uint64_t delay_ns = delay__ns(&capture->overhead.delay);
    if (capture->watcher.held_ns > delay_ns)
        buffer__text(&names, "attaching");
    overhead__name_costliest(&capture->overhead, &names);
    record__add_number(end, TAG_OVERHEAD_NS, delay_ns + capture->watcher.held_ns);
    record__add_text(end, TAG_NAME, buffer__string(&names));
    buffer__free(&names);
    /* A program's end is noticed some time after it, and never by --uprobe-lib alone. */
    bool has_ended = capture->ended_ns > capture->started_ns &&
                     (capture->watcher.is_finished ||
                      capture_settings__trace_everyone(capture->session.settings));
    uint64_t until_ns = has_ended ? capture->ended_ns : capture->halted_ns;
    if (capture->started_ns && until_ns > capture->started_ns)
        record__add_number(end, TAG_DURATION_NS, until_ns - capture->started_ns);
}

void capture__finish(struct capture *capture)
{
    /* The watcher's last look at the stacks must come while returns are still recorded. */
    if (!capture->halted_ns)
        watcher__stop(&capture->watcher);
    capture__halt(capture);
    watcher__stop(&capture->watcher);
    in_progress__sweep(&capture->in_progress, &capture->namer, capture->session.programs);
    usleep(PROBE_SETTLE_US);
    while (!drain(capture))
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
    if (capture->session.costs.is_measured)
        add_overhead(capture, &record);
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
    budget__free(&capture->budget);
    table__free(&capture->off_probes, NULL);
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
