/* SAMPLES: where the sampled event struck, by the call in progress and then by symbol. */
#include "base/table.h"
#include "base/units.h"
#include "output/grid.h"
#include "output/summary.h"

#define MAX_ROWS 65536
#define SYMBOLS_SHOWN_PER_CALL 10

struct group {
    const char *call;
    uint64_t count;
};

struct row {
    char *key; /* the call, a newline, and the symbol */
    const char *symbol;
    struct group *group;
    uint64_t count;
};

struct samples_section {
    struct observer observer;
    struct output_settings settings;
    const struct trace_info *info;
    VEC(struct row *) rows;
    struct name_table by_key, groups;
    struct buffer key;
    uint64_t total;
};

static void start(struct observer *observer, const struct trace_info *info)
{
    ((struct samples_section *)observer)->info = info;
}

static struct row *add_row(struct samples_section *section, const char *call, size_t symbol_at)
{
    struct group *group = name_table__get(&section->groups, call);
    if (!group) {
        group = xmemdup(&(struct group){call, 0}, sizeof(*group));
        name_table__put(&section->groups, call, group);
    }
    char *key = xstrdup(buffer__string(&section->key));
    struct row *row = xmemdup(&(struct row){key, key + symbol_at, group, 0}, sizeof(*row));
    name_table__put(&section->by_key, key, row);
    vec_push(&section->rows, row);
    return row;
}

static void sample(struct observer *observer, const struct trace_sample *sample)
{
    struct samples_section *section = (void *)observer;
    const char *call = sample->call ? sample->call->probe->name : "(in no call)";
    struct buffer *key = &section->key;
    key->size = 0;
    buffer__printf(key, "%s\n", call);
    size_t symbol_at = key->size;
    /* Each address without a symbol would otherwise get a row of its own. */
    const struct symbol *symbol = sample->symbol;
    if (symbol && *symbol->name && symbol->frame_count)
        buffer__printf(key, "%s (%s)", symbol->frames[symbol->frame_count - 1].function,
                       symbol->module);
    else
        buffer__printf(key, "? (%s)", symbol ? symbol->module : "in no file");
    buffer__text(key, sample->is_in_kernel ? " [kernel]" : "");
    struct row *row = name_table__get(&section->by_key, buffer__string(key));
    if (!row && section->rows.count >= MAX_ROWS) {
        key->size = symbol_at;
        buffer__text(key, "(too many to tell apart)");
        row = name_table__get(&section->by_key, buffer__string(key));
    }
    row = row ? row : add_row(section, call, symbol_at);
    row->count++;
    row->group->count++;
    section->total++;
}

static int most_first(const void *left, const void *right)
{
    const struct row *a = *(const struct row *const *)left, *b = *(const struct row *const *)right;
    int order = COMPARE(b->group->count, a->group->count);
    order = order ? order : strcmp(a->group->call, b->group->call);
    order = order ? order : COMPARE(b->count, a->count);
    return order ? order : strcmp(a->symbol, b->symbol);
}

static void add_cells(struct grid *grid, const char *call, const char *symbol, uint64_t count,
                      uint64_t total)
{
    grid__cell(grid, call);
    grid__cell(grid, units__grouped(count).text);
    grid__cellf(grid, "%.1f%%", 100 * (double)count / (double)total);
    grid__cell(grid, symbol);
}

static void finish(struct observer *observer, const struct trace_totals *totals)
{
    struct samples_section *section = (void *)observer;
    (void)totals;
    if (!section->total)
        return;
    struct grid grid = {0};
    char *title =
        xasprintf("SYMBOL (one sample every %s %s)",
                  units__grouped(section->info->sample_period).text, section->info->sampled);
    grid__column(&grid, "SAMPLES", true);
    grid__column(&grid, "COUNT", false);
    grid__column(&grid, "SHARE", false);
    grid__column(&grid, title, true);
    free(title);
    vec_sort(&section->rows, most_first);
    for (size_t at = 0; at < section->rows.count;) {
        const struct group *group = section->rows.items[at]->group;
        uint64_t rest = group->count;
        for (size_t rank = 0; at < section->rows.count && section->rows.items[at]->group == group;
             at++, rank++) {
            const struct row *row = section->rows.items[at];
            if (rank >= SYMBOLS_SHOWN_PER_CALL)
                continue;
            add_cells(&grid, rank ? "" : group->call, row->symbol, row->count, section->total);
            rest -= row->count;
        }
        if (rest)
            add_cells(&grid, "", "(others)", rest, section->total);
    }
    grid__print(&grid, &section->settings.writer->buffer, section->settings.uses_colour);
}

static void release(struct observer *observer)
{
    struct samples_section *section = (void *)observer;
    name_table__free(&section->by_key, NULL);
    name_table__free(&section->groups, free);
    vec_each (row, &section->rows) {
        free((*row)->key);
        free(*row);
    }
    vec_free(&section->rows);
    buffer__free(&section->key);
    free(section);
}

void summary_samples__add(struct audience *audience, const struct output_settings *settings)
{
    static const struct observer_ops ops = {
        .start = start, .sample = sample, .finish = finish, .free = release};
    struct samples_section section = {.observer = {&ops}, .settings = *settings};
    vec_push(&audience->observers, xmemdup(&section, sizeof(section)));
}
