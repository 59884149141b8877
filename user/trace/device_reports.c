/* Turns a helper's reports into intervals. They are as untrusted as any call's arguments. */
#include <stdio.h>

#include "agent/device_report.h"
#include "base/units.h"
#include "symbols/demangle.h"
#include "trace/device_private.h"
#include "trace/slots.h"

#define MAX_TIES (1U << 18)
/* Nothing says when a graph's last interval has come. */
#define QUIET_TIE_NS (60 * NS_PER_S)
#define MAX_PROBLEMS 8
#define REPORT_NUMBERS 8
/* The clock that a helper's devices share, apart from those of single devices and of queues. */
#define SHARED_CLOCK 2

/* Work that a helper has promised to report on. */
struct tie {
    TAILQ_ENTRY(tie) order;
    uint64_t key;
    uint64_t cause;
    const struct probe *probe;
    struct operation *operation; /* held */
    const struct kernel *kernel;
    const struct device_scope *scope;
    bool has_queue, is_many, is_timed;
    uint64_t queue;
    uint64_t queued;
    uint64_t heard_ns;               /* of the last report on it */
    uint64_t earliest_ns, latest_ns; /* when it was asked for; equal if that call is not traced */
};

static bool is_pending(const struct tie *tie)
{
    return !tie->is_timed && !(tie->operation && tie->operation->device.is_void);
}

static void untie(struct device_process *state, struct tie *tie)
{
    table__remove(&state->ties, tie->key, 0);
    TAILQ_REMOVE(&state->tie_order, tie, order);
    state->owner->tie_count--;
    operation__release(tie->operation);
    free(tie);
}

static void untie_oldest_if_quiet(struct device_process *state)
{
    struct tie *oldest = TAILQ_FIRST(&state->tie_order);
    if (oldest && !is_pending(oldest) && oldest->heard_ns + QUIET_TIE_NS < state->owner->now_ns)
        untie(state, oldest);
}

static bool is_work(const struct call *call)
{
    return call->work && call->work->kind >= WORK_LAUNCH && call->work->kind <= WORK_MARKER;
}

/* A hidden call still knows its kernel and queue, but only one that is shown can be the cause. */
static void find_cause(struct tie *tie, const struct call *call)
{
    for (int level = 0; level < MAX_DEVICE_LEVELS && (call = call->enclosing); level++) {
        if (!is_work(call))
            continue;
        const struct work *work = call->work;
        if (tie->earliest_ns == tie->latest_ns) {
            tie->earliest_ns = call->start_ns;
            tie->kernel = work->kernel;
            tie->has_queue = work->has_queue && work->kind != WORK_SOLVE;
            tie->queue = work->queue;
        }
        if (work->operation || call->id) {
            tie->operation = operation__hold(work->operation);
            tie->cause = work->operation ? work->operation->id : call->id;
            tie->probe = work->operation ? work->operation->probe : call->probe;
            return;
        }
    }
}

static void learn(struct device_clock *clock, const struct tie *tie, uint64_t queued)
{
    bool is_bounded = tie->earliest_ns != tie->latest_ns;
    device_clock__learn(clock, (struct clock_reading){queued, is_bounded ? tie->earliest_ns : 0,
                                                      tie->latest_ns, tie->queued || !is_bounded});
}

static struct device_clock *clock_for(struct device_process *state,
                                      const struct device_report *report, bool is_shared)
{
    return device_process__entry(state, &state->clocks, is_shared ? 0 : report->device,
                                 is_shared ? SHARED_CLOCK : 0, sizeof(struct device_clock));
}

static void take_tie(struct device_process *state, const struct call *call,
                     const struct device_report *report)
{
    untie_oldest_if_quiet(state);
    struct tie *old = table__get(&state->ties, report->key, 0);
    if (old)
        untie(state, old);
    if (state->owner->tie_count >= MAX_TIES) {
        old = TAILQ_FIRST(&state->tie_order);
        state->forgotten_ties += !old || is_pending(old);
        if (!old)
            return;
        untie(state, old);
    }
    struct tie *tie = xmalloc(sizeof(*tie));
    *tie = (struct tie){.key = report->key,
                        .scope = device_process__scope(state, call),
                        .is_many = report->kind == DEVICE_REPORT_TIE_MANY,
                        .queued = report->queued,
                        .heard_ns = call->start_ns,
                        .earliest_ns = call->start_ns,
                        .latest_ns = call->start_ns};
    find_cause(tie, call);
    table__put(&state->ties, tie->key, 0, tie);
    TAILQ_INSERT_TAIL(&state->tie_order, tie, order);
    state->owner->tie_count++;
    struct device_clock *clock = tie->queued ? clock_for(state, report, true) : NULL;
    if (clock)
        learn(clock, tie, tie->queued);
    if (tie->operation)
        tie->operation->device.is_expected = true;
    if (tie->operation && !operation__is_single(tie->operation))
        device_charges__add_part(tie->operation);
}

static const struct kernel *kernel_called(struct device_process *state, const char *symbol)
{
    struct device_time *owner = state->owner;
    struct kernel *kernel = name_table__get(&owner->kernels, symbol);
    if (kernel ||
        !device_process__has_room(state, owner->arena.total_bytes < MAX_DEVICE_ARENA_BYTES))
        return kernel;
    char *name = demangle(symbol, false);
    kernel = arena__alloc(&owner->arena, sizeof(*kernel) + strlen(name) + 1);
    kernel->is_named = true;
    memcpy(kernel->name, name, strlen(name) + 1);
    free(name);
    name_table__put(&owner->kernels, arena__copy(&owner->arena, symbol, strlen(symbol) + 1),
                    kernel);
    return kernel;
}

static void add_cause(struct device_interval *interval, const struct tie *tie)
{
    const struct operation *operation = interval->operation = tie->operation;
    bool is_same = operation && operation->kind == interval->kind;
    interval->cause = tie->cause;
    interval->probe = tie->probe;
    interval->scope = tie->scope;
    if (interval->kind == WORK_LAUNCH)
        interval->kernel = is_same ? operation->kernel : tie->kernel;
    if (tie->has_queue)
        interval->queue = tie->queue;
    if (!interval->bytes && is_same && operation->has_bytes)
        interval->bytes = operation->bytes;
}

static void add_times(struct device_process *state, struct device_interval *interval,
                      const struct device_report *report, const struct tie *tie)
{
    uint64_t queued = report->queued || !tie ? report->queued : tie->queued;
    interval->duration_ns = report->ended - report->started;
    interval->has_delay = queued && queued <= report->started;
    interval->delay_ns = report->started - queued;
    struct device_clock *clock = clock_for(state, report, !report->queued);
    if (clock && tie && report->queued)
        learn(clock, tie, report->queued);
    interval->is_placed = clock && device_clock__place(clock, report->started, report->ended,
                                                       state->owner->now_ns, &interval->start_ns);
}

static void take_untimed(struct device_process *state, struct tie *tie)
{
    state->untimed++;
    if (tie && tie->operation)
        device_charges__settle(state, tie->operation);
    if (tie)
        untie(state, tie);
}

static void take_interval(struct device_process *state, const struct device_report *report,
                          enum work_kind kind)
{
    struct tie *tie = table__get(&state->ties, report->key, 0);
    if (kind == WORK_NONE || report->ended < report->started) {
        take_untimed(state, tie);
        return;
    }
    struct device_interval interval = {.source = DEVICE_FROM_HELPER,
                                       .kind = kind,
                                       .covers = 1,
                                       .device =
                                           device_process__device(state, report->device, false),
                                       .queue = report->queue,
                                       .bytes = report->bytes};
    if (tie)
        add_cause(&interval, tie);
    if (kind == WORK_LAUNCH && *report->name && !(interval.kernel && interval.kernel->is_named))
        interval.kernel = kernel_called(state, report->name);
    add_times(state, &interval, report, tie);
    device_charges__add_interval(state, tie ? tie->operation : NULL, &interval,
                                 tie && !tie->is_timed);
    if (tie && tie->is_many) {
        tie->is_timed = true;
        tie->heard_ns = state->owner->now_ns;
    } else if (tie) {
        untie(state, tie);
    }
}

static void take_device(struct device_process *state, const struct device_report *report)
{
    struct device *device = device_process__device(state, report->device, false);
    if (!device)
        return;
    struct device changed = *device;
    snprintf(changed.name, sizeof(changed.name), "%s", report->name);
    changed.has_bytes = report->bytes;
    changed.bytes = report->bytes;
    device_process__describe(state, device, &changed);
}

static bool read_report(const struct call *call, struct device_report *report, struct buffer *name)
{
    uint64_t *const numbers[REPORT_NUMBERS] = {&report->kind,  &report->key,    &report->device,
                                               &report->queue, &report->queued, &report->started,
                                               &report->ended, &report->bytes};
    if (call->probe->function->param_count <= REPORT_NUMBERS)
        return false;
    for (int i = 0; i < REPORT_NUMBERS; i++) {
        struct value number = call__argument(call, i);
        if (number.form != VALUE_SCALAR || !api_type__is_integral(number.type))
            return false;
        *numbers[i] = (uint64_t)value__integer(&number);
    }
    struct value text = call__argument(call, REPORT_NUMBERS);
    if (text.form == VALUE_TEXT)
        buffer__add(name, text.bytes, text.count);
    report->name = name->size ? buffer__string(name) : "";
    return true;
}

static void take_report(struct device_process *state, const struct call *call,
                        const struct device_report *report)
{
    switch (report->kind) {
    case DEVICE_REPORT_PROBLEM:
        if (state->problems++ < MAX_PROBLEMS)
            device_process__note(state, "%s", report->name);
        break;
    case DEVICE_REPORT_READY:
        state->has_times = true;
        break;
    case DEVICE_REPORT_DEVICE:
        take_device(state, report);
        break;
    case DEVICE_REPORT_TIE:
    case DEVICE_REPORT_TIE_MANY:
        take_tie(state, call, report);
        break;
    case DEVICE_REPORT_UNTIMED:
        take_interval(state, report, WORK_NONE);
        break;
    case DEVICE_REPORT_KERNEL:
        take_interval(state, report, WORK_LAUNCH);
        break;
    case DEVICE_REPORT_COPY:
        take_interval(state, report, WORK_COPY);
        break;
    case DEVICE_REPORT_FILL:
        take_interval(state, report, WORK_FILL);
        break;
    default:
        break;
    }
}

void device_reports__take(struct device_process *state, const struct call *call)
{
    struct device_report report;
    struct buffer name = {0};
    if (read_report(call, &report, &name))
        take_report(state, call, &report);
    buffer__free(&name);
}

void device_reports__tell_missing(const struct device_process *state)
{
    uint64_t pending = 0;
    for (struct tie *tie = TAILQ_FIRST(&state->tie_order); tie; tie = TAILQ_NEXT(tie, order))
        pending += is_pending(tie);
    if (pending)
        device_process__note(state, "no device time for %s command%s still pending at the end%s",
                             units__grouped(pending).text, plural(pending),
                             state->owner->losses ? ", or whose report was lost or not probed"
                                                  : "");
    if (state->untimed)
        device_process__note(state, "no device time for %s command%s that failed or gave none",
                             units__grouped(state->untimed).text, plural(state->untimed));
    if (state->forgotten_ties)
        device_process__note(state, "too much work was pending, so %s command%s lost their cause",
                             units__grouped(state->forgotten_ties).text,
                             plural(state->forgotten_ties));
}

void device_reports__free(struct device_process *state)
{
    table_each (slot, &state->ties)
        operation__release(((struct tie *)slot->value)->operation);
    state->owner->tie_count -= state->ties.count;
    table__free(&state->ties, free);
}
