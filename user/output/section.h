/* What the summary's sections about work share: rows by key, and a table of the heaviest. */
#pragma once

#include "base/arena.h"
#include "output/grid.h"
#include "output/summary.h"

/* Embedded first in each row. */
struct section_row {
    const char *name;
    uint64_t weight; /* the heaviest is printed first */
};

/* Embedded first in each section. */
struct section {
    struct observer observer;
    struct output_settings settings;
    struct table by_key;
    VEC(struct section_row *) rows;
    struct arena arena;
};

struct section_layout {
    const char *const *titles;                                           /* see grid__columns */
    void (*add_cells)(struct grid *grid, const struct section_row *row); /* all but the name */
};

/* Adds a zeroed section of `size` bytes. */
void section__add(struct audience *audience, const struct output_settings *settings,
                  const struct observer_ops *ops, size_t size);

static inline void *section__find(const struct section *section, uint64_t a, uint64_t b)
{
    return table__get(&section->by_key, a, b);
}

/* A zeroed row of `size` bytes, with a copy of the name. */
void *section__new_row(struct section *section, uint64_t a, uint64_t b, const char *name,
                       size_t size);
void section__sort(struct section *section);
/* A line for each reason why any total may be too low. */
void section__add_gaps(struct buffer *out, const struct trace_totals *totals);
/* Prints the grid, and those lines. */
void section__print_grid(const struct output_settings *settings, struct grid *grid,
                         const struct trace_totals *totals);
void section__print(struct section *section, const struct section_layout *layout,
                    const struct trace_totals *totals);
void section__free(struct observer *observer);

static inline uint64_t saturating_sum(uint64_t a, uint64_t b)
{
    return a + b < a ? UINT64_MAX : a + b;
}
