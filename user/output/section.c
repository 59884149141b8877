#include "output/section.h"

#include "base/units.h"

#define MAX_PRINTED_ROWS 100

void section__add(struct audience *audience, const struct output_settings *settings,
                  const struct observer_ops *ops, size_t size)
{
    struct section *section = xcalloc(1, size);
    section->observer.ops = ops;
    section->settings = *settings;
    vec_push(&audience->observers, &section->observer);
}

void *section__new_row(struct section *section, uint64_t a, uint64_t b, const char *name,
                       size_t size)
{
    struct section_row *row = arena__alloc(&section->arena, size);
    row->name = arena__text(&section->arena, name, strlen(name));
    table__put(&section->by_key, a, b, row);
    vec_push(&section->rows, row);
    return row;
}

static int heaviest_first(const void *left, const void *right)
{
    const struct section_row *a = *(const struct section_row *const *)left;
    const struct section_row *b = *(const struct section_row *const *)right;
    return a->weight != b->weight ? COMPARE(b->weight, a->weight) : strcmp(a->name, b->name);
}

void section__sort(struct section *section)
{
    vec_sort(&section->rows, heaviest_first);
}

void section__add_gaps(struct buffer *out, const struct trace_totals *totals)
{
    uint64_t lost = totals->lost_calls + totals->lost_exits;
    if (lost)
        buffer__printf(out, "(incomplete: %s call%s lost in whole or part)\n",
                       units__grouped(lost).text, plural(lost));
    if (totals->has_budget_gaps)
        buffer__text(out, "(incomplete: --budget took some probes off)\n");
}

void section__print_grid(const struct output_settings *settings, struct grid *grid,
                         const struct trace_totals *totals)
{
    struct buffer *out = &settings->writer->buffer;
    size_t start = out->size;
    grid__print(grid, out, settings->uses_colour);
    if (out->size == start)
        return;
    out->size--;
    section__add_gaps(out, totals);
    buffer__char(out, '\n');
}

void section__print(struct section *section, const struct section_layout *layout,
                    const struct trace_totals *totals)
{
    struct grid grid = {0};
    grid__columns(&grid, layout->titles);
    section__sort(section);
    for (size_t i = 0; i < section->rows.count && i < MAX_PRINTED_ROWS; i++) {
        grid__cell(&grid, section->rows.items[i]->name);
        layout->add_cells(&grid, section->rows.items[i]);
    }
    if (section->rows.count > MAX_PRINTED_ROWS)
        grid__add_rest(&grid, "", section->rows.count - MAX_PRINTED_ROWS);
    section__print_grid(&section->settings, &grid, totals);
}

void section__free(struct observer *observer)
{
    struct section *section = (void *)observer;
    table__free(&section->by_key, NULL);
    vec_free(&section->rows);
    arena__free(&section->arena);
    free(section);
}
