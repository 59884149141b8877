/* ERRORS: a row per function, way of failing and call site, in the order that they first happened.
 */
#include "base/units.h"
#include "output/call_text.h"
#include "output/section.h"
#include "trace/symbols.h"

/* A status such as LAPACK's info can take any number of values. */
#define MAX_ROWS 1000

struct row {
    char *key, *name, *status, *site;
    uint64_t count, first_ns;
};

struct errors_section {
    struct observer observer;
    struct output_settings settings;
    VEC(struct row *) rows;
    struct name_table by_key;
    struct buffer key, status, site;
};

static struct row *find_row(struct errors_section *section, const struct call *call)
{
    section->key.size = 0;
    buffer__printf(&section->key, "%s\n%s\n%s", call->probe->name, buffer__string(&section->status),
                   buffer__string(&section->site));
    return name_table__get(&section->by_key, buffer__string(&section->key));
}

static void leave(struct observer *observer, const struct call *call)
{
    struct errors_section *section = (void *)observer;
    if (!call->is_shown || !call->failed)
        return;
    const struct code_frame *site = call__site(call);
    section->status.size = section->site.size = 0;
    call_text__add_failure(&section->status, call);
    if (site) {
        buffer__text(&section->site, "at ");
        code_frame__describe(site, &section->site);
    }
    struct row *row = find_row(section, call);
    if (!row && section->rows.count >= MAX_ROWS) {
        section->status.size = section->site.size = 0;
        buffer__text(&section->status, "(others)");
        row = find_row(section, call);
    }
    if (!row) {
        row = xmalloc(sizeof(*row));
        *row = (struct row){.key = xstrdup(section->key.bytes),
                            .name = xstrdup(call->probe->name),
                            .status = xstrdup(section->status.bytes),
                            .site = xstrdup(section->site.bytes),
                            .first_ns = call->start_ns};
        name_table__put(&section->by_key, row->key, row);
        vec_push(&section->rows, row);
    }
    row->count++;
}

static void finish(struct observer *observer, const struct trace_totals *totals)
{
    struct errors_section *section = (void *)observer;
    struct grid grid = {0};
    grid__column(&grid, "ERRORS", true);
    grid__column(&grid, "COUNT", false);
    grid__column(&grid, "STATUS", true);
    grid__column(&grid, "FIRST AT", false);
    grid__column(&grid, "", true);
    vec_each (each, &section->rows) {
        const struct row *row = *each;
        grid__cell(&grid, row->name);
        grid__cell(&grid, units__grouped(row->count).text);
        grid__cell(&grid, row->status);
        grid__cellf(&grid, "%.6f", (double)row->first_ns / NS_PER_S);
        grid__cell(&grid, row->site);
    }
    section__print_grid(&section->settings, &grid, totals);
}

static void release(struct observer *observer)
{
    struct errors_section *section = (void *)observer;
    name_table__free(&section->by_key, NULL);
    vec_each (row, &section->rows) {
        free((*row)->key);
        free((*row)->name);
        free((*row)->status);
        free((*row)->site);
        free(*row);
    }
    vec_free(&section->rows);
    buffer__free(&section->key);
    buffer__free(&section->status);
    buffer__free(&section->site);
    free(section);
}

void summary_errors__add(struct audience *audience, const struct output_settings *settings)
{
    static const struct observer_ops ops = {.leave = leave, .finish = finish, .free = release};
    struct errors_section section = {.observer = {&ops}, .settings = *settings};
    vec_push(&audience->observers, xmemdup(&section, sizeof(section)));
}
