/* DEVICE TIME: a row per kernel or kind of copy. Then the same time by solver call and by range. */
#include "base/units.h"
#include "output/device_text.h"
#include "output/section.h"

#define MAX_ROWS 10000

struct row {
    char *name;
    uint64_t count, total_ns, longest_ns;
    uint64_t delays, delay_ns;
    uint64_t waits, waited_ns;
    double amount;      /* bytes or flops */
    uint64_t amount_ns; /* the time of those whose amount is known */
};

struct rows {
    VEC(struct row *) all;
    struct name_table by_name;
};

struct device_time_section {
    struct observer observer;
    struct output_settings settings;
    struct rows work, solvers, ranges;
    uint64_t other_wait_ns;
    struct buffer name;
};

static struct row *row_for(struct rows *rows, const char *name)
{
    struct row *row = name_table__get(&rows->by_name, name);
    if (!row && rows->all.count >= MAX_ROWS)
        row = name_table__get(&rows->by_name, name = "(others)");
    if (row)
        return row;
    row = xmemdup(&(struct row){.name = xstrdup(name)}, sizeof(*row));
    name_table__put(&rows->by_name, row->name, row);
    vec_push(&rows->all, row);
    return row;
}

static void charge(struct row *row, uint64_t duration_ns, uint64_t amount)
{
    row->count++;
    row->total_ns += duration_ns;
    row->longest_ns = duration_ns > row->longest_ns ? duration_ns : row->longest_ns;
    row->amount += (double)amount;
    row->amount_ns += amount ? duration_ns : 0;
}

static void add_interval(struct device_time_section *section,
                         const struct device_interval *interval)
{
    device_text__add_interval(&section->name, interval);
    struct row *row = row_for(&section->work, buffer__string(&section->name));
    charge(row, interval->duration_ns, interval->bytes);
    row->delays += interval->has_delay;
    row->delay_ns += interval->has_delay ? interval->delay_ns : 0;
    for (const struct device_scope *scope = interval->scope; scope; scope = scope->outer)
        charge(row_for(&section->ranges, scope->name), interval->duration_ns, 0);
}

static void add_split(struct device_time_section *section, const struct device_split *split)
{
    section->other_wait_ns += split->duration_ns;
    for (const struct device_share *share = split->shares; share < split->shares + split->count;
         share++) {
        section->name.size = 0;
        device_text__add_share(&section->name, share);
        struct row *row = row_for(&section->work, buffer__string(&section->name));
        row->waits++;
        row->waited_ns += share->duration_ns;
        section->other_wait_ns -= share->duration_ns;
    }
}

static void device(struct observer *observer, const struct device_news *news)
{
    struct device_time_section *section = (void *)observer;
    const struct device_total *total = news->total;
    section->name.size = 0;
    if (news->interval)
        add_interval(section, news->interval);
    if (news->split)
        add_split(section, news->split);
    if (total) {
        buffer__printf(&section->name, "%s%s", total->operation->probe->name,
                       total->source == DEVICE_FROM_EVENTS ? " between events" : "");
        charge(row_for(&section->solvers, buffer__string(&section->name)), total->duration_ns,
               total->flops);
    }
}

static int by_time(const void *left, const void *right)
{
    const struct row *a = *(struct row *const *)left, *b = *(struct row *const *)right;
    return a->total_ns != b->total_ns ? COMPARE(b->total_ns, a->total_ns)
                                      : strcmp(a->name, b->name);
}

static void add_mean(struct grid *grid, uint64_t total_ns, uint64_t count)
{
    grid__cell(grid, count ? units__time(total_ns / count).text : "-");
}

static void add_times(struct grid *grid, const struct row *row)
{
    grid__cell(grid, row->name);
    grid__cell(grid, units__grouped(row->count).text);
    add_mean(grid, row->total_ns, row->count != 0);
    add_mean(grid, row->total_ns, row->count);
    add_mean(grid, row->longest_ns, row->count != 0);
}

/* An amount a nanosecond is that many billions a second. */
static void add_rate(struct grid *grid, const struct row *row)
{
    if (row->amount_ns)
        grid__cellf(grid, "%.2f", row->amount / (double)row->amount_ns);
    else
        grid__cell(grid, "-");
}

static void print_work(struct device_time_section *section, const struct trace_totals *totals)
{
    struct grid grid = {0};
    grid__columns(&grid, (const char *[]){"DEVICE TIME", "COUNT", "TOTAL", "MEAN", "MAX",
                                          "MEAN DELAY", "GB/S", "WAITED", NULL});
    vec_sort(&section->work.all, by_time);
    vec_each (each, &section->work.all) {
        add_times(&grid, *each);
        add_mean(&grid, (*each)->delay_ns, (*each)->delays);
        add_rate(&grid, *each);
        add_mean(&grid, (*each)->waited_ns, (*each)->waits != 0);
    }
    if (section->other_wait_ns) {
        grid__cell(&grid, "(the rest of those waits)");
        for (size_t i = 2; i < grid.columns.count; i++)
            grid__cell(&grid, "-");
        grid__cell(&grid, units__time(section->other_wait_ns).text);
    }
    section__print_grid(&section->settings, &grid, totals);
}

static void print_causes(struct device_time_section *section, const struct trace_totals *totals,
                         struct rows *rows, const char *const *titles)
{
    struct grid grid = {0};
    grid__columns(&grid, titles);
    vec_sort(&rows->all, by_time);
    vec_each (each, &rows->all) {
        add_times(&grid, *each);
        if (rows == &section->solvers)
            add_rate(&grid, *each);
    }
    section__print_grid(&section->settings, &grid, totals);
}

static void finish(struct observer *observer, const struct trace_totals *totals)
{
    struct device_time_section *section = (void *)observer;
    print_work(section, totals);
    print_causes(section, totals, &section->solvers,
                 (const char *[]){"DEVICE TIME BY SOLVER", "CALLS", "TOTAL", "MEAN", "MAX",
                                  "GFLOP/S", NULL});
    print_causes(
        section, totals, &section->ranges,
        (const char *[]){"DEVICE TIME BY RANGE", "COMMANDS", "TOTAL", "MEAN", "MAX", NULL});
}

static void free_rows(struct rows *rows)
{
    name_table__free(&rows->by_name, NULL);
    vec_each (row, &rows->all) {
        free((*row)->name);
        free(*row);
    }
    vec_free(&rows->all);
}

static void release(struct observer *observer)
{
    struct device_time_section *section = (void *)observer;
    free_rows(&section->work);
    free_rows(&section->solvers);
    free_rows(&section->ranges);
    buffer__free(&section->name);
    free(section);
}

void summary_device_time__add(struct audience *audience, const struct output_settings *settings)
{
    static const struct observer_ops ops = {.device = device, .finish = finish, .free = release};
    struct device_time_section section = {.observer = {&ops}, .settings = *settings};
    vec_push(&audience->observers, xmemdup(&section, sizeof(section)));
}
