#include "output/comparison.h"

#include <inttypes.h>

#include "base/diag.h"
#include "base/escape.h"
#include "base/units.h"
#include "output/grid.h"
#include "trace/work.h"

/* Growth by less than this share of the first run's time in calls is taken for noise. */
#define NOISE 0.01

enum subject {
    FUNCTIONS,
    KERNELS,
    SUBJECTS,
};

struct row {
    char *name;
    uint64_t count[2], ns[2];
};

struct comparison {
    struct rows {
        VEC(struct row *) all;
        struct name_table by_name;
    } rows[SUBJECTS];
    uint64_t before_ns; /* in all calls */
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

static void count(const struct run_observer *own, enum subject subject, const char *name,
                  uint64_t calls, uint64_t ns)
{
    struct rows *rows = &own->comparison->rows[subject];
    struct row *row = name_table__get(&rows->by_name, name);
    if (!row) {
        row = xmemdup(&(struct row){.name = xstrdup(name)}, sizeof(*row));
        name_table__put(&rows->by_name, row->name, row);
        vec_push(&rows->all, row);
    }
    row->count[own->run] += calls;
    row->ns[own->run] += ns;
}

/* A kernel's time is the host's: its launches, and an equal share of each wait that covered one. */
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

static void release(struct observer *observer)
{
    free(observer);
}

void comparison__observe(struct comparison *comparison, struct audience *audience, enum run run)
{
    static const struct observer_ops ops = {.leave = leave, .free = release};
    struct run_observer own = {{&ops}, comparison, run};
    vec_push(&audience->observers, xmemdup(&own, sizeof(own)));
}

static uint64_t change_ns(const struct row *row)
{
    return row->ns[1] > row->ns[0] ? row->ns[1] - row->ns[0] : row->ns[0] - row->ns[1];
}

static int largest_change_first(const void *left, const void *right)
{
    const struct row *a = *(struct row *const *)left, *b = *(struct row *const *)right;
    int order = COMPARE(change_ns(b), change_ns(a));
    return order ? order : strcmp(a->name, b->name);
}

static void add_row(struct grid *grid, const struct row *row)
{
    grid__cell(grid, row->name);
    for (int run = 0; run < 2; run++)
        grid__cell(grid, units__grouped(row->count[run]).text);
    for (int run = 0; run < 2; run++)
        grid__cell(grid, row->count[run] || row->ns[run] ? units__time(row->ns[run]).text : "-");
    grid__cellf(grid, "%c%s", row->ns[1] < row->ns[0] ? '-' : '+',
                units__time(change_ns(row)).text);
    if (!row->count[0] || !row->count[1])
        grid__cell(grid, row->count[0] ? "gone" : row->count[1] ? "new" : "");
    else if (row->ns[0])
        grid__cellf(grid, "%+.1f%%", 100 * ((double)row->ns[1] / (double)row->ns[0] - 1));
    else
        grid__cell(grid, "");
}

void comparison__print(struct comparison *comparison, struct buffer *out, bool uses_colour)
{
    static const char *const titles[SUBJECTS][7] = {
        {"FUNCTIONS", "CALLS A", "CALLS B", "TIME A", "TIME B", "CHANGE", ""},
        {"KERNELS", "LAUNCHES A", "LAUNCHES B", "HOST TIME A", "HOST TIME B", "CHANGE", ""},
    };
    for (int subject = 0; subject < SUBJECTS; subject++) {
        struct grid grid = {0};
        for (size_t i = 0; i < ARRAY_SIZE(titles[0]); i++)
            grid__column(&grid, titles[subject][i], i == 0);
        vec_sort(&comparison->rows[subject].all, largest_change_first);
        vec_each (row, &comparison->rows[subject].all)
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
                           ",\"dur_b_ns\":%" PRIu64 "}\n",
                           row->count[0], row->count[1], row->ns[0], row->ns[1]);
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
            double growth = (double)row->ns[1] - (double)row->ns[0];
            if (growth <= (double)row->ns[0] * percent / 100 ||
                growth < NOISE * (double)comparison->before_ns)
                continue;
            exceeding++;
            worst = !worst || change_ns(row) > change_ns(worst) ? row : worst;
        }
    }
    if (worst)
        diag("%zu grew by more than %g%%; most of all %s, from %s to %s", exceeding, percent,
             worst->name, units__time(worst->ns[0]).text, units__time(worst->ns[1]).text);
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
