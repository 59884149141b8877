/* A table of text whose columns are as wide as their widest cell. A zeroed grid is empty. */
#pragma once

#include "base/buffer.h"

#include <stdbool.h>

struct grid {
    VEC(struct grid_column {
        size_t width;
        bool is_left;
    })
    columns;
    VEC(char *) cells; /* row by row; the first row holds the titles */
};

/* Add all columns before any cell. */
void grid__column(struct grid *grid, const char *title, bool is_left_aligned);
/* Up to a NULL. The first, and any with an empty title, are aligned left. */
void grid__columns(struct grid *grid, const char *const *titles);
/* The text may come from the target: it is escaped. */
void grid__cell(struct grid *grid, const char *text);
void grid__cellf(struct grid *grid, const char *format, ...) PRINTF_LIKE(2);
/* A cell of remarks that each start with ", ", less the first comma. Frees them. */
void grid__remarks(struct grid *grid, struct buffer *remarks);
/* Leaves the rest of the row's cells empty. */
void grid__end_row(struct grid *grid);
/* A row that only says how many were left out. */
void grid__add_rest(struct grid *grid, const char *indent, size_t count);
/* Appends the table and a blank line, or nothing if it has no rows; then empties it. */
void grid__print(struct grid *grid, struct buffer *out, bool uses_colour);
