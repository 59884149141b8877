#include "output/comparison.h"

#include <inttypes.h>

#include "base/diag.h"
#include "base/escape.h"
#include "base/units.h"
#include "output/grid.h"
#include "trace/device.h"

/* Growth by less than this share of the first run's time in calls is taken for noise. */
#define NOISE 0.01
/* A few launches go untimed when a process ends with work still queued. */
#define LEAST_TIMED_PERCENT 99

enum subject {
    FUNCTIONS,
    KERNELS,
    SUBJECTS,
};

struct row {
    char *name;
    uint64_t count[2], ns[2];
    uint64_t timed[2], device_ns[2];
};

struct comparison {
    struct rows {
        VEC(struct row *) all;
        struct name_table by_name;
    } rows[SUBJECTS];
    uint64_t before_ns; /* in all calls */
    const char *gaps[2];
};

struct run_observer {
    struct observer observer;
    struct comparison *comparison;
    enum run run;
};

struct comparison *comparison__new(void)
{
    return xcalloc(1, sizeof(struct comparison));
}

static struct row *row_for(const struct run_observer *own, enum subject subject, const char *name)
{
    struct rows *rows = &own->comparison->rows[subject];
    struct row *row = name_table__get(&rows->by_name, name);
    if (!row) {
        row = xmemdup(&(struct row){.name = xstrdup(name)}, sizeof(*row));
        name_table__put(&rows->by_name, row->name, row);
        vec_push(&rows->all, row);
    }
    return row;
}

static void count(const struct run_observer *own, enum subject subject, const char *name,
                  uint64_t calls, uint64_t ns)
{
    struct row *row = row_for(own, subject, name);
    row->count[own->run] += calls;
    row->ns[own->run] += ns;
}

/* A kernel's host time: its launches, and an equal share of each wait that covered one. */
static void count_kernels(const struct run_observer *own, const struct call *call)
{
    const struct work *work = call->work;
    if (work->is_counted && work->kind == WORK_LAUNCH &&
        !(work->operation && work->operation->is_recorded))
        count(own, KERNELS, work->kernel->name, 1, work->is_wait ? 0 : call->duration_ns);
    vec_each (operation, &work->submitted.held)
        if (work->is_counted && (*operation)->kind == WORK_LAUNCH)
            count(own, KERNELS, (*operation)->kernel->name, 1, 0);
    vec_each (operation, &work->waited.held)
        if (work->is_outer_wait && (*operation)->kind == WORK_LAUNCH)
            count(own, KERNELS, (*operation)->kernel->name, 0,
                  call->duration_ns / work->waited.held.count);
}

static void leave(struct observer *observer, const struct call *call)
{
    const struct run_observer *own = (void *)observer;
    if (!call->is_shown)
        return;
    count(own, FUNCTIONS, call->probe->name, 1, call->duration_ns);
    if (own->run == RUN_BEFORE)
        own->comparison->before_ns += call__self_ns(call);
    if (call->work)
        count_kernels(own, call);
}

static void device(struct observer *observer, const struct device_news *news)
{
    const struct run_observer *own = (void *)observer;
    const struct device_interval *interval = news->interval;
    /* The time between two events includes any in which the device was idle. */
    if (!interval || !interval->kernel || interval->source == DEVICE_FROM_EVENTS)
        return;
    struct row *row = row_for(own, KERNELS, interval->kernel->name);
    row->timed[own->run]++;
    row->device_ns[own->run] += interval->duration_ns;
}

static void note(struct observer *observer, const struct trace_note *note)
{
    static const struct {
        const char *kind, *text_start, *gap;
    } causes[] = {
        {"paused", "", "was paused"},
        {"control", "ctl pause", "was paused"},
        {"control", "ctl detail", "had its probes changed"},
        {"control", "ctl channel", "had its probes changed"},
        {"budget", "", "had probes taken off by --budget"},
        {"window", "", "has an unprobed window"},
        {"rotated", "", "is only part of a run"},
    };
    const struct run_observer *own = (void *)observer;
    for (size_t i = 0; i < ARRAY_SIZE(causes); i++)
        if (!strcmp(note->kind, causes[i].kind) &&
            !strncmp(note->text, causes[i].text_start, strlen(causes[i].text_start)))
            own->comparison->gaps[own->run] = causes[i].gap;
}

const char *comparison__gap(const struct comparison *comparison, enum run run)
{
    return comparison->gaps[run];
}

static void release(struct observer *observer)
{
    free(observer);
}

void comparison__observe(struct comparison *comparison, struct audience *audience, enum run run)
{
    static const struct observer_ops ops = {
        .leave = leave, .device = device, .note = note, .free = release};
    struct run_observer own = {{&ops}, comparison, run};
    vec_push(&audience->observers, xmemdup(&own, sizeof(own)));
}

static bool has_device_time(const struct row *row)
{
    for (int run = 0; run < 2; run++)
        if (row->timed[run] * 100 < row->count[run] * LEAST_TIMED_PERCENT)
            return false;
    return row->timed[0] || row->timed[1];
}

/* The two times that are compared. */
static const uint64_t *times_of(const struct row *row)
{
    return has_device_time(row) ? row->device_ns : row->ns;
}

/* Work is timed even if its launch was filtered out. */
static uint64_t count_of(const struct row *row, int run)
{
    return row->timed[run] > row->count[run] ? row->timed[run] : row->count[run];
}

static uint64_t change_ns(const struct row *row)
{
    const uint64_t *ns = times_of(row);
    return ns[1] > ns[0] ? ns[1] - ns[0] : ns[0] - ns[1];
}

static int largest_change_first(const void *left, const void *right)
{
    const struct row *a = *(struct row *const *)left, *b = *(struct row *const *)right;
    int order = COMPARE(change_ns(b), change_ns(a));
    return order ? order : strcmp(a->name, b->name);
}

static void add_row(struct grid *grid, const struct row *row)
{
    const uint64_t *ns = times_of(row), counts[] = {count_of(row, 0), count_of(row, 1)};
    grid__cell(grid, row->name);
    for (int run = 0; run < 2; run++)
        grid__cell(grid, units__grouped(counts[run]).text);
    for (int run = 0; run < 2; run++)
        grid__cell(grid, counts[run] || ns[run] ? units__time(ns[run]).text : "-");
    grid__cellf(grid, "%c%s", ns[1] < ns[0] ? '-' : '+', units__time(change_ns(row)).text);
    if (!counts[0] || !counts[1])
        grid__cell(grid, counts[0] ? "gone" : counts[1] ? "new" : "");
    else if (ns[0])
        grid__cellf(grid, "%+.1f%%", 100 * ((double)ns[1] / (double)ns[0] - 1));
    else
        grid__cell(grid, "");
}

void comparison__print(struct comparison *comparison, struct buffer *out, bool uses_colour)
{
    static const struct {
        enum subject subject;
        bool is_on_device;
        const char *titles[7];
    } tables[] = {
        {FUNCTIONS, false, {"FUNCTIONS", "CALLS A", "CALLS B", "TIME A", "TIME B", "CHANGE", ""}},
        {KERNELS,
         true,
         {"KERNELS", "LAUNCHES A", "LAUNCHES B", "DEVICE TIME A", "DEVICE TIME B", "CHANGE", ""}},
        {KERNELS,
         false,
         {"KERNELS", "LAUNCHES A", "LAUNCHES B", "HOST TIME A", "HOST TIME B", "CHANGE", ""}},
    };
    for (size_t table = 0; table < ARRAY_SIZE(tables); table++) {
        struct rows *rows = &comparison->rows[tables[table].subject];
        struct grid grid = {0};
        for (size_t i = 0; i < ARRAY_SIZE(tables[0].titles); i++)
            grid__column(&grid, tables[table].titles[i], i == 0);
        vec_sort(&rows->all, largest_change_first);
        vec_each (row, &rows->all)
            if (has_device_time(*row) == tables[table].is_on_device)
                add_row(&grid, *row);
        grid__print(&grid, out, uses_colour);
    }
}

void comparison__print_json(struct comparison *comparison, struct buffer *out)
{
    for (int subject = 0; subject < SUBJECTS; subject++) {
        vec_sort(&comparison->rows[subject].all, largest_change_first);
        vec_each (each, &comparison->rows[subject].all) {
            const struct row *row = *each;
            buffer__printf(out,
                           "{\"type\":\"change\",\"%s\":", subject == KERNELS ? "kernel" : "func");
            escape__json(out, row->name, strlen(row->name));
            buffer__printf(out,
                           ",\"count_a\":%" PRIu64 ",\"count_b\":%" PRIu64 ",\"dur_a_ns\":%" PRIu64
                           ",\"dur_b_ns\":%" PRIu64,
                           count_of(row, 0), count_of(row, 1), row->ns[0], row->ns[1]);
            if (has_device_time(row))
                buffer__printf(out, ",\"device_a_ns\":%" PRIu64 ",\"device_b_ns\":%" PRIu64,
                               row->device_ns[0], row->device_ns[1]);
            buffer__text(out, "}\n");
        }
    }
}

bool comparison__exceeds(struct comparison *comparison, double percent)
{
    const struct row *worst = NULL;
    size_t exceeding = 0;
    for (int subject = 0; subject < SUBJECTS; subject++) {
        vec_each (each, &comparison->rows[subject].all) {
            const struct row *row = *each;
            const uint64_t *ns = times_of(row);
            double growth = (double)ns[1] - (double)ns[0];
            if (growth <= (double)ns[0] * percent / 100 ||
                growth < NOISE * (double)comparison->before_ns)
                continue;
            exceeding++;
            worst = !worst || change_ns(row) > change_ns(worst) ? row : worst;
        }
    }
    if (worst)
        diag("%zu grew by more than %g%%; most of all %s, from %s to %s", exceeding, percent,
             worst->name, units__time(times_of(worst)[0]).text,
             units__time(times_of(worst)[1]).text);
    return worst;
}

void comparison__free(struct comparison *comparison)
{
    for (int subject = 0; subject < SUBJECTS; subject++) {
        struct rows *rows = &comparison->rows[subject];
        name_table__free(&rows->by_name, NULL);
        vec_each (row, &rows->all) {
            free((*row)->name);
            free(*row);
        }
        vec_free(&rows->all);
    }
    free(comparison);
}
