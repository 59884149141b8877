/* KERNELS: a row per kernel, the one that cost the host most time first. */
#include "base/units.h"
#include "output/section.h"
#include "output/work_text.h"

struct row {
    struct section_row base;
    uint64_t launches, recorded, failures, launch_ns;
    uint64_t waits, waited_ns, last_wait;
    bool has_shape, has_grid, has_block, is_in_items, shape_varies;
    uint64_t grid[3], block[3];
};

static struct row *row_for(struct section *section, const void *key, const char *name)
{
    struct row *row = section__find(section, (uintptr_t)key, 0);
    return row ? row : section__new_row(section, (uintptr_t)key, 0, name, sizeof(*row));
}

static void note_shape(struct row *row, const struct work *work)
{
    if (row->has_shape) {
        row->shape_varies |= memcmp(row->grid, work->grid, sizeof(row->grid)) != 0 ||
                             memcmp(row->block, work->block, sizeof(row->block)) != 0;
        return;
    }
    row->has_shape = true;
    row->has_grid = work->has_grid;
    row->has_block = work->has_block;
    row->is_in_items = work->is_grid_in_items;
    memcpy(row->grid, work->grid, sizeof(row->grid));
    memcpy(row->block, work->block, sizeof(row->block));
}

static void add_launch(struct section *section, const struct call *call)
{
    const struct work *work = call->work;
    struct row *row = row_for(section, work->kernel, work->kernel->name);
    uint64_t time_ns = call->end == CALL_RETURNED ? call->duration_ns : 0;
    row->launches += work->is_counted;
    row->recorded += work->operation->is_recorded;
    row->failures += call->failed;
    row->launch_ns += time_ns;
    row->base.weight += time_ns;
    note_shape(row, work);
}

static void add_wait(struct section *section, const struct call *call)
{
    vec_each (each, &call->work->waited.held) {
        const struct kernel *kernel = (*each)->kernel;
        struct row *row = kernel ? row_for(section, kernel, kernel->name) : NULL;
        if (!row || row->last_wait == call->id)
            continue;
        row->last_wait = call->id;
        row->waits++;
        row->waited_ns += call->duration_ns;
        row->base.weight += call->duration_ns;
    }
}

static void leave(struct observer *observer, const struct call *call)
{
    struct section *section = (void *)observer;
    const struct work *work = call->work;
    if (!work || !call->is_shown)
        return;
    if (work->kind == WORK_LAUNCH && !work->is_inner)
        add_launch(section, call);
    vec_each (each, &work->submitted.held)
        if ((*each)->kernel)
            row_for(section, (*each)->kernel, (*each)->kernel->name)->launches++;
    if (work->submitted.is_partial && !work->is_inner)
        row_for(section, NULL, "(lists or graphs not wholly seen)")->launches++;
    if (work->is_outer_wait)
        add_wait(section, call);
}

static void add_cells(struct grid *grid, const struct section_row *base)
{
    const struct row *row = (const void *)base;
    grid__cell(grid, units__grouped(row->launches).text);
    grid__cell(grid, row->launch_ns ? units__time(row->launch_ns).text : "-");
    grid__cell(grid, units__grouped(row->waits).text);
    grid__cell(grid, row->waited_ns ? units__time(row->waited_ns).text : "-");
    struct buffer remarks = {0};
    if (row->shape_varies)
        buffer__text(&remarks, ", various grids");
    if (!row->shape_varies && row->has_grid) {
        buffer__text(&remarks, row->is_in_items ? ", items=" : ", grid=");
        work_text__add_extent(&remarks, row->grid);
    }
    if (!row->shape_varies && row->has_block) {
        buffer__text(&remarks, ", block=");
        work_text__add_extent(&remarks, row->block);
    }
    if (row->recorded)
        buffer__printf(&remarks, ", %s recorded", units__grouped(row->recorded).text);
    if (row->failures)
        buffer__printf(&remarks, ", %s failed", units__grouped(row->failures).text);
    grid__remarks(grid, &remarks);
}

static void finish(struct observer *observer, const struct trace_totals *totals)
{
    static const char *const titles[] = {"KERNELS",   "LAUNCHES", "HOST LAUNCH", "WAITS",
                                         "HOST WAIT", "",         NULL};
    section__print((void *)observer, &(struct section_layout){titles, add_cells}, totals);
}

void summary_kernels__add(struct audience *audience, const struct output_settings *settings)
{
    static const struct observer_ops ops = {
        .leave = leave, .finish = finish, .free = section__free};
    section__add(audience, settings, &ops, sizeof(struct section));
}
