#include "output/grid.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/escape.h"
#include "base/units.h"

/* A longer cell, such as a template's name, pushes its own row out and leaves the others alone. */
#define WIDEST_COLUMN 56

static size_t display_width(const char *text)
{
    size_t width = 0;
    for (; *text; text++)
        width += (*text & 0xc0) != 0x80;
    return width;
}

void grid__column(struct grid *grid, const char *title, bool is_left_aligned)
{
    vec_push(&grid->columns, (struct grid_column){0, is_left_aligned});
    grid__cell(grid, title);
}

void grid__columns(struct grid *grid, const char *const *titles)
{
    for (; *titles; titles++)
        grid__column(grid, *titles, !grid->columns.count || !**titles);
}

void grid__cell(struct grid *grid, const char *text)
{
    struct buffer escaped = {0};
    escape__name(&escaped, text);
    size_t width = display_width(buffer__string(&escaped));
    struct grid_column *column = &grid->columns.items[grid->cells.count % grid->columns.count];
    if (width > column->width && width <= WIDEST_COLUMN)
        column->width = width;
    vec_push(&grid->cells, escaped.bytes);
}

void grid__cellf(struct grid *grid, const char *format, ...)
{
    char *text;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    grid__cell(grid, length < 0 ? "" : text);
    if (length >= 0)
        free(text);
}

void grid__remarks(struct grid *grid, struct buffer *remarks)
{
    grid__cell(grid, remarks->size ? buffer__string(remarks) + 2 : "");
    buffer__free(remarks);
}

void grid__end_row(struct grid *grid)
{
    while (grid->cells.count % grid->columns.count)
        grid__cell(grid, "");
}

void grid__add_rest(struct grid *grid, const char *indent, size_t count)
{
    grid__cellf(grid, "%sand %s more", indent, units__grouped(count).text);
    grid__end_row(grid);
}

static void print_row(const struct grid *grid, char *const *cells, struct buffer *out)
{
    size_t start = out->size;
    for (size_t i = 0; i < grid->columns.count; i++) {
        const struct grid_column *column = &grid->columns.items[i];
        size_t width = display_width(cells[i]);
        size_t padding = column->width > width ? column->width - width : 0;
        buffer__fill(out, ' ', (i ? 2 : 0) + (column->is_left ? 0 : padding));
        buffer__text(out, cells[i]);
        buffer__fill(out, ' ', column->is_left ? padding : 0);
    }
    while (out->size > start && out->bytes[out->size - 1] == ' ')
        out->size--;
}

void grid__print(struct grid *grid, struct buffer *out, bool uses_colour)
{
    size_t columns = grid->columns.count;
    bool has_rows = grid->cells.count > columns;
    for (size_t at = 0; has_rows && at + columns <= grid->cells.count; at += columns) {
        buffer__text(out, !at && uses_colour ? "\33[1m" : "");
        print_row(grid, grid->cells.items + at, out);
        buffer__text(out, !at && uses_colour ? "\33[0m\n" : "\n");
    }
    buffer__text(out, has_rows ? "\n" : "");
    vec_each (cell, &grid->cells)
        free(*cell);
    vec_free(&grid->cells);
    vec_free(&grid->columns);
}
