/* CALLS: a row per function, the one that took longest first. */
#include "base/histogram.h"
#include "base/table.h"
#include "output/counter_columns.h"
#include "output/section.h"

/* One bar for each factor of ten: under 1us, under 10us, ..., and 1s or more. */
#define BARS 8

struct row {
    char *key; /* the name, a newline, and the library */
    char *name, *file;
    bool shares_name;
    bool is_mark; /* an instant has no times */
    uint64_t count, failures, self_ns;
    uint64_t watched_ns, blocked_ns, cpu_wait_ns; /* of the calls whose time off the CPU is known */
    /* Most calls have none inside them, and are added up only once. */
    struct counter_sums of_leaves, of_parents, of_parents_alone;
    struct histogram durations;
};

struct calls_section {
    struct observer observer;
    struct output_settings settings;
    struct counter_columns columns;
    bool has_off_cpu, has_nesting;
    VEC(struct row *) rows;
    struct table by_probe;
    struct name_table by_key, by_name;
};

/* Copies of one library share a row. */
static struct row *row_for(struct calls_section *section, const struct probe *probe)
{
    struct row *row = table__get(&section->by_probe, (uintptr_t)probe, 0);
    if (row)
        return row;
    char *key = xasprintf("%s\n%s", probe->name, probe->file);
    row = name_table__get(&section->by_key, key);
    if (row) {
        free(key);
    } else {
        row = xcalloc(1, sizeof(*row));
        row->key = key;
        row->is_mark = true;
        row->name = xstrdup(probe->name);
        row->file = xstrdup(probe->file);
        name_table__put(&section->by_key, key, row);
        struct row *namesake = name_table__put(&section->by_name, row->name, row);
        if (namesake)
            namesake->shares_name = row->shares_name = true;
        vec_push(&section->rows, row);
    }
    row->is_mark &= probe->kind == PROBE_MARK;
    table__put(&section->by_probe, (uintptr_t)probe, 0, row);
    return row;
}

static void start(struct observer *observer, const struct trace_info *info)
{
    struct calls_section *section = (void *)observer;
    counter_columns__choose(&section->columns, info, false);
    section->has_off_cpu = info->layout.off_cpu_slot != NO_SLOT;
}

static void leave(struct observer *observer, const struct call *call)
{
    struct calls_section *section = (void *)observer;
    if (!call->is_shown)
        return;
    struct row *row = row_for(section, call->probe);
    row->count++;
    row->failures += call->failed;
    if (call->end != CALL_RETURNED || row->is_mark)
        return;
    histogram__add(&row->durations, call->duration_ns);
    row->self_ns += call__self_ns(call);
    row->watched_ns += call->has_off_cpu ? call->duration_ns : 0;
    row->blocked_ns += call->off_cpu_ns - call->cpu_wait_ns;
    row->cpu_wait_ns += call->cpu_wait_ns;
    if (!call->nested_ns) {
        counter_sums__add_call(&row->of_leaves, &section->columns, call, false);
        return;
    }
    section->has_nesting = true;
    counter_sums__add_call(&row->of_parents, &section->columns, call, false);
    counter_sums__add_call(&row->of_parents_alone, &section->columns, call, true);
}

static void add_share(struct grid *grid, uint64_t part_ns, const struct row *row)
{
    if (row->watched_ns)
        grid__cellf(grid, "%.0f%%", 100 * (double)part_ns / (double)row->watched_ns);
    else
        grid__cell(grid, row->durations.count ? "?" : "-");
}

static bool shows_self(const struct calls_section *section, const struct counter_column *column)
{
    return section->has_nesting && column->divisor < 0 && column->unit != COUNTER_LEVEL_BYTES;
}

static void add_bars(struct grid *grid, const struct histogram *durations)
{
    static const char *const heights[] = {"·", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
    struct buffer bars = {0};
    uint64_t below = 0, limit = 1000;
    for (int i = 0; i < BARS && durations->count; i++, limit *= 10) {
        uint64_t upto = i + 1 < BARS ? histogram__count_below(durations, limit) : durations->count;
        buffer__text(&bars,
                     heights[((upto - below) * 8 + durations->count - 1) / durations->count]);
        below = upto;
    }
    grid__cell(grid, buffer__string(&bars));
    buffer__free(&bars);
}

static void add_counters(const struct calls_section *section, struct grid *grid,
                         const struct row *row)
{
    struct counter_sums all = row->of_parents, self = row->of_parents_alone;
    counter_sums__add(&all, &section->columns, &row->of_leaves);
    counter_sums__add(&self, &section->columns, &row->of_leaves);
    for (unsigned i = 0; i < section->columns.count; i++) {
        const struct counter_column *column = &section->columns.columns[i];
        grid__cell(grid, row->durations.count ? counter_column__cell(column, &all).text : "-");
        if (shows_self(section, column))
            grid__cell(grid, row->durations.count ? counter_column__cell(column, &self).text : "-");
    }
}

static void add_row(const struct calls_section *section, struct grid *grid, const struct row *row)
{
    const struct histogram *durations = &row->durations;
    uint64_t timed = durations->count;
    if (row->shares_name)
        grid__cellf(grid, "%s (%s)", row->name, row->file);
    else
        grid__cell(grid, row->name);
    grid__cell(grid, units__grouped(row->count).text);
    const uint64_t times[] = {durations->total,
                              row->self_ns,
                              timed ? durations->total / timed : 0,
                              histogram__percentile(durations, 50),
                              histogram__percentile(durations, 99),
                              durations->largest};
    for (size_t i = 0; i < ARRAY_SIZE(times); i++)
        grid__cell(grid, timed ? units__time(times[i]).text : "-");
    add_bars(grid, durations);
    if (section->has_off_cpu) {
        add_share(grid, row->blocked_ns, row);
        add_share(grid, row->cpu_wait_ns, row);
    }
    add_counters(section, grid, row);

    struct buffer remarks = {0};
    if (row->failures)
        buffer__printf(&remarks, ", %s failed", units__grouped(row->failures).text);
    if (timed < row->count && !row->is_mark)
        buffer__printf(&remarks, ", %s untimed", units__grouped(row->count - timed).text);
    grid__remarks(grid, &remarks);
}

static int longest_first(const void *left, const void *right)
{
    const struct row *a = *(const struct row *const *)left, *b = *(const struct row *const *)right;
    int order = COMPARE(b->durations.total, a->durations.total);
    order = order ? order : COMPARE(b->count, a->count);
    return order ? order : strcmp(a->key, b->key);
}

static void finish(struct observer *observer, const struct trace_totals *totals)
{
    static const char *const titles[] = {"CALLS", "COUNT", "TOTAL", "SELF",     "MEAN",
                                         "P50",   "P99",   "MAX",   "<1us..1s", NULL};
    struct calls_section *section = (void *)observer;
    struct grid grid = {0};
    grid__columns(&grid, titles);
    if (section->has_off_cpu) {
        grid__column(&grid, "BLOCKED", false);
        grid__column(&grid, "CPU-WAIT", false);
    }
    for (unsigned i = 0; i < section->columns.count; i++) {
        grid__column(&grid, section->columns.columns[i].title.text, false);
        if (shows_self(section, &section->columns.columns[i]))
            grid__column(&grid, "SELF", false);
    }
    grid__column(&grid, "", true);
    vec_sort(&section->rows, longest_first);
    vec_each (row, &section->rows)
        add_row(section, &grid, *row);
    section__print_grid(&section->settings, &grid, totals);
}

static void release(struct observer *observer)
{
    struct calls_section *section = (void *)observer;
    table__free(&section->by_probe, NULL);
    name_table__free(&section->by_key, NULL);
    name_table__free(&section->by_name, NULL);
    vec_each (row, &section->rows) {
        free((*row)->key);
        free((*row)->name);
        free((*row)->file);
        free(*row);
    }
    vec_free(&section->rows);
    free(section);
}

void summary_calls__add(struct audience *audience, const struct output_settings *settings)
{
    static const struct observer_ops ops = {
        .start = start, .leave = leave, .finish = finish, .free = release};
    struct calls_section section = {.observer = {&ops}, .settings = *settings};
    vec_push(&audience->observers, xmemdup(&section, sizeof(section)));
}
