/* DEVICES: each process's devices, their memory, and how much of the time they had work. */
#include "base/units.h"
#include "output/section.h"
#include "trace/device.h"

/* Intervals come in any order, so the recent ones are kept until they can be merged. */
#define MAX_SPANS (1U << 18)

struct span {
    uint64_t start_ns, end_ns;
};

struct row {
    const struct device *device;
    long rank;
    bool has_work;
    uint64_t first_ns, last_ns;
    /* Busy time before `settled_ns` is added up; the rest is in spans. */
    uint64_t busy_ns, settled_ns;
    VEC(struct span) spans;
};

struct devices_section {
    struct observer observer;
    struct output_settings settings;
    VEC(struct row *) rows;
    struct table by_device;
    size_t span_count;
};

static int by_start(const void *a, const void *b)
{
    return COMPARE(((const struct span *)a)->start_ns, ((const struct span *)b)->start_ns);
}

/* Leaves the spans in order and apart. */
static void merge(struct row *row)
{
    vec_sort(&row->spans, by_start);
    struct span *items = row->spans.items;
    size_t kept = 0;
    for (size_t i = 0; i < row->spans.count; i++) {
        if (!kept || items[i].start_ns > items[kept - 1].end_ns)
            items[kept++] = items[i];
        else if (items[i].end_ns > items[kept - 1].end_ns)
            items[kept - 1].end_ns = items[i].end_ns;
    }
    row->spans.count = kept;
}

static void settle_older_half(struct row *row)
{
    merge(row);
    struct span *old = row->spans.items;
    size_t count = row->spans.count;
    row->spans = (__typeof__(row->spans)){0};
    for (size_t i = 0; i < count; i++) {
        if (i < (count + 1) / 2) {
            row->busy_ns += old[i].end_ns - old[i].start_ns;
            row->settled_ns = old[i].end_ns;
        } else {
            vec_push(&row->spans, old[i]);
        }
    }
    free(old);
}

static void add_span(struct devices_section *section, struct row *row, struct span span)
{
    row->first_ns = row->has_work && row->first_ns < span.start_ns ? row->first_ns : span.start_ns;
    row->last_ns = row->last_ns > span.end_ns ? row->last_ns : span.end_ns;
    row->has_work = true;
    span.start_ns = span.start_ns > row->settled_ns ? span.start_ns : row->settled_ns;
    if (span.end_ns <= span.start_ns)
        return;
    vec_push(&row->spans, span);
    if (++section->span_count < MAX_SPANS)
        return;
    section->span_count = 0;
    vec_each (each, &section->rows) {
        settle_older_half(*each);
        section->span_count += (*each)->spans.count;
    }
}

static void device(struct observer *observer, const struct device_news *news)
{
    struct devices_section *section = (void *)observer;
    const struct device_interval *interval = news->interval;
    const struct device *subject = interval ? interval->device : news->described;
    if (!subject)
        return;
    struct row *row = table__get(&section->by_device, subject->number, 0);
    if (!row) {
        struct row fresh = {.device = subject, .rank = news->process->rank};
        row = xmemdup(&fresh, sizeof(fresh));
        table__put(&section->by_device, subject->number, 0, row);
        vec_push(&section->rows, row);
    }
    if (interval && interval->is_placed)
        add_span(section, row,
                 (struct span){interval->start_ns, interval->start_ns + interval->duration_ns});
}

static void add_identity(struct grid *grid, const struct row *row)
{
    const struct device *subject = row->device;
    if (*subject->name)
        grid__cell(grid, subject->name);
    else if (subject->is_current)
        grid__cell(grid, "(the current device)");
    else
        grid__cellf(grid, subject->handle > UINT16_MAX ? "device 0x%llx" : "device %llu",
                    (unsigned long long)subject->handle);
    if (row->rank >= 0)
        grid__cellf(grid, "%u (rank %ld)", subject->pid, row->rank);
    else
        grid__cellf(grid, "%u", subject->pid);
    grid__cell(grid, subject->has_bytes ? units__size(subject->bytes).text : "-");
    grid__cell(grid, subject->has_free_bytes ? units__size(subject->free_bytes).text : "-");
}

/* Work that a filter hid would pass for idle time. */
static void add_use(struct grid *grid, struct row *row, const struct call_filter *filter)
{
    merge(row);
    uint64_t busy_ns = row->busy_ns, span_ns = row->last_ns - row->first_ns;
    if (filter->depth || filter->errors_only || filter->min_duration_ns)
        span_ns = 0;
    vec_each (span, &row->spans)
        busy_ns += span->end_ns - span->start_ns;
    grid__cell(grid, span_ns ? units__time(busy_ns).text : "-");
    grid__cell(grid, span_ns ? units__time(span_ns - busy_ns).text : "-");
    if (span_ns)
        grid__cellf(grid, "%.0f%%", 100 * (double)busy_ns / (double)span_ns);
    else
        grid__cell(grid, "-");
}

static void finish(struct observer *observer, const struct trace_totals *totals)
{
    static const char *const titles[] = {"DEVICES", "PID",  "MEMORY", "FREE",
                                         "BUSY",    "IDLE", "USE",    NULL};
    struct devices_section *section = (void *)observer;
    struct grid grid = {0};
    grid__columns(&grid, titles);
    vec_each (row, &section->rows) {
        add_identity(&grid, *row);
        add_use(&grid, *row, section->settings.filter);
    }
    section__print_grid(&section->settings, &grid, totals);
}

static void release(struct observer *observer)
{
    struct devices_section *section = (void *)observer;
    vec_each (row, &section->rows)
        vec_free(&(*row)->spans);
    table__free(&section->by_device, free);
    vec_free(&section->rows);
    free(section);
}

void summary_devices__add(struct audience *audience, const struct output_settings *settings)
{
    static const struct observer_ops ops = {.device = device, .finish = finish, .free = release};
    struct devices_section section = {.observer = {&ops}, .settings = *settings};
    vec_push(&audience->observers, xmemdup(&section, sizeof(section)));
}
