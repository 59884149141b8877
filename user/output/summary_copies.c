/* COPIES: a row per direction, kind of fill or collective, the one with most bytes first. */
#include "base/units.h"
#include "output/section.h"
#include "trace/work.h"

struct row {
    struct section_row base; /* weighs its bytes */
    uint64_t count, unsized, largest, host_ns;
    uint64_t timed, timed_bytes, timed_ns;
};

static struct row *row_for(struct section *section, const struct operation *operation)
{
    const char *function = operation->probe->name;
    uint64_t key = operation->kind == WORK_COLLECTIVE
                       ? hash_text(function)
                       : operation->from * MEMORY_KINDS + operation->to;
    struct row *row = section__find(section, operation->kind, key);
    if (row)
        return row;
    const char *from = memory_kind__name(operation->from), *to = memory_kind__name(operation->to);
    char *name = operation->kind == WORK_COPY   ? xasprintf("%s → %s", from, to)
                 : operation->kind == WORK_FILL ? xasprintf("fill %s", to)
                                                : xstrdup(function);
    row = section__new_row(section, operation->kind, key, name, sizeof(*row));
    free(name);
    return row;
}

/* NULL if it moves no data. */
static struct row *count(struct section *section, const struct operation *operation)
{
    enum work_kind kind = operation->kind;
    if (kind != WORK_COPY && kind != WORK_FILL && kind != WORK_COLLECTIVE)
        return NULL;
    struct row *row = row_for(section, operation);
    uint64_t bytes = operation->has_bytes ? operation->bytes : 0;
    row->count++;
    row->unsized += !operation->has_bytes;
    row->base.weight = saturating_sum(row->base.weight, bytes);
    if (bytes > row->largest)
        row->largest = bytes;
    return row;
}

static void leave(struct observer *observer, const struct call *call)
{
    struct section *section = (void *)observer;
    const struct work *work = call->work;
    if (!work || !work->operation || !call->is_shown)
        return;
    vec_each (each, &work->submitted.held)
        count(section, *each);
    struct row *row = work->is_counted ? count(section, work->operation) : NULL;
    if (!row || call->end != CALL_RETURNED)
        return;
    row->host_ns += call->duration_ns;
    /* Only then is the call's time the copy's. */
    if (work->has_bytes && (work->is_wait || !call->probe->function->slots[API_SLOT_QUEUE]) &&
        !work->waited.held.count && !work->waited.forgotten && !work->waited.is_partial) {
        row->timed++;
        row->timed_bytes = saturating_sum(row->timed_bytes, work->bytes);
        row->timed_ns += call->duration_ns;
    }
}

static void add_cells(struct grid *grid, const struct section_row *base)
{
    const struct row *row = (const void *)base;
    bool has_sizes = row->unsized < row->count;
    grid__cell(grid, units__grouped(row->count).text);
    grid__cell(grid, has_sizes ? units__size(base->weight).text : "-");
    grid__cell(grid, has_sizes ? units__size(row->largest).text : "-");
    grid__cell(grid, row->host_ns ? units__time(row->host_ns).text : "-");
    struct buffer remarks = {0};
    if (row->timed_ns)
        buffer__printf(&remarks, ", %.3g GB/s in the %s that waited for no traced work",
                       (double)row->timed_bytes / (double)row->timed_ns,
                       units__grouped(row->timed).text);
    if (row->unsized)
        buffer__printf(&remarks, ", %s of unknown size", units__grouped(row->unsized).text);
    grid__remarks(grid, &remarks);
}

static void finish(struct observer *observer, const struct trace_totals *totals)
{
    static const char *const titles[] = {"COPIES",    "COUNT", "BYTES", "LARGEST",
                                         "HOST TIME", "",      NULL};
    section__print((void *)observer, &(struct section_layout){titles, add_cells}, totals);
}

void summary_copies__add(struct audience *audience, const struct output_settings *settings)
{
    static const struct observer_ops ops = {
        .leave = leave, .finish = finish, .free = section__free};
    section__add(audience, settings, &ops, sizeof(struct section));
}
