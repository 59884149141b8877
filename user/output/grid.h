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
/* The text may come from the target: it is escaped. */
void grid__cell(struct grid *grid, const char *text);
void grid__cellf(struct grid *grid, const char *format, ...) PRINTF_LIKE(2);
/* Appends the table and a blank line, or nothing if it has no rows; then empties it. */
void grid__print(struct grid *grid, struct buffer *out, bool uses_colour);
