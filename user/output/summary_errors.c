/* ERRORS: a row per function and way of failing, in the order that they first happened. */
#include "base/units.h"
#include "output/call_text.h"
#include "output/grid.h"
#include "output/summary.h"

/* A status such as LAPACK's info can take any number of values. */
#define MAX_ROWS 1000

struct row {
    char *key; /* the function, a newline, and the status */
    uint64_t count, first_ns;
};

struct errors_section {
    struct observer observer;
    struct output_settings settings;
    VEC(struct row *) rows;
    struct name_table by_key;
    struct buffer key;
};

static void leave(struct observer *observer, const struct call *call)
{
    struct errors_section *section = (void *)observer;
    if (!call->is_shown || !call->failed)
        return;
    struct buffer *key = &section->key;
    key->size = 0;
    buffer__printf(key, "%s\n", call->probe->name);
    size_t status_at = key->size;
    call_text__add_failure(key, call);
    struct row *row = name_table__get(&section->by_key, buffer__string(key));
    if (!row && section->rows.count >= MAX_ROWS) {
        key->size = status_at;
        buffer__text(key, "(others)");
        row = name_table__get(&section->by_key, buffer__string(key));
    }
    if (!row) {
        row = xmemdup(&(struct row){xstrdup(key->bytes), 0, call->start_ns}, sizeof(*row));
        name_table__put(&section->by_key, row->key, row);
        vec_push(&section->rows, row);
    }
    row->count++;
}

static void finish(struct observer *observer, const struct trace_totals *totals)
{
    struct errors_section *section = (void *)observer;
    (void)totals;
    struct grid grid = {0};
    grid__column(&grid, "ERRORS", true);
    grid__column(&grid, "COUNT", false);
    grid__column(&grid, "STATUS", true);
    grid__column(&grid, "FIRST AT", false);
    vec_each (each, &section->rows) {
        const struct row *row = *each;
        const char *status = strrchr(row->key, '\n') + 1;
        grid__cellf(&grid, "%.*s", (int)(status - 1 - row->key), row->key);
        grid__cell(&grid, units__grouped(row->count).text);
        grid__cell(&grid, status);
        grid__cellf(&grid, "%.6f", (double)row->first_ns / NS_PER_S);
    }
    grid__print(&grid, &section->settings.writer->buffer, section->settings.uses_colour);
}

static void release(struct observer *observer)
{
    struct errors_section *section = (void *)observer;
    name_table__free(&section->by_key, NULL);
    vec_each (row, &section->rows) {
        free((*row)->key);
        free(*row);
    }
    vec_free(&section->rows);
    buffer__free(&section->key);
    free(section);
}

void summary_errors__add(struct audience *audience, const struct output_settings *settings)
{
    static const struct observer_ops ops = {.leave = leave, .finish = finish, .free = release};
    struct errors_section section = {.observer = {&ops}, .settings = *settings};
    vec_push(&audience->observers, xmemdup(&section, sizeof(section)));
}
