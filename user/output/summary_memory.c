/* MEMORY: a row per kind, and under it the places that hold most of it. */
#include "base/units.h"
#include "output/growth.h"
#include "output/section.h"
#include "trace/work.h"

#define MAX_SITES 65536
#define MAX_PRINTED_SITES 10

/* Summed over the processes, but for the peak, which is the largest of theirs. */
struct usage {
    uint64_t allocations, frees, peak_bytes, live_bytes, live_blocks;
};

struct row {
    struct section_row base;
    enum memory_kind kind;
    struct usage usage;
    bool has_grown;  /* in a process that has ended */
    bool is_growing; /* in any */
};

struct level {
    uint64_t bytes, blocks;
};

/* An account as it was last seen. */
struct view {
    struct row *row;
    struct level level;
    struct growth growth;
};

struct process_views {
    struct table by_account;
    struct level kinds[MEMORY_KINDS];
    uint64_t progress; /* allocations and work, since start-up and pauses make time a poor guide */
};

struct memory_section {
    struct section section;
    struct usage kinds[MEMORY_KINDS];
    struct table processes;
    bool has_shown;
};

static struct row *row_for(struct section *section, const struct memory_account *account)
{
    const char *site = account->site;
    struct row *row = section__find(section, hash_text(site), account->kind);
    if (!row && section->rows.count >= MAX_SITES) {
        site = "(other)";
        row = section__find(section, hash_text(site), account->kind);
    }
    if (!row) {
        row = section__new_row(section, hash_text(site), account->kind, site, sizeof(*row));
        row->kind = account->kind;
    }
    return row;
}

/* Levels are taken whole, not added up, so a section that starts in mid-trace has them right. */
static void update(struct usage *usage, struct level *known, struct level now, bool is_freed)
{
    usage->allocations += !is_freed;
    usage->frees += is_freed;
    usage->live_bytes += now.bytes - known->bytes;
    usage->live_blocks += now.blocks - known->blocks;
    *known = now;
}

static void raise_peak(struct usage *usage, uint64_t bytes)
{
    if (bytes > usage->peak_bytes)
        usage->peak_bytes = bytes;
}

static void add_change(struct memory_section *memory, struct process_views *views,
                       const struct work *work, const struct memory_change *change)
{
    const struct memory_account *account = change->account;
    struct view *view = table__get(&views->by_account, (uintptr_t)account, 0);
    if (!view) {
        view = xcalloc(1, sizeof(*view));
        view->row = row_for(&memory->section, account);
        table__put(&views->by_account, (uintptr_t)account, 0, view);
    }
    enum memory_kind kind = account->kind;
    update(&view->row->usage, &view->level,
           (struct level){account->live_bytes, account->live_blocks}, change->is_freed);
    update(&memory->kinds[kind], &views->kinds[kind],
           (struct level){work->live_bytes[kind], work->live_blocks[kind]}, change->is_freed);
    uint64_t freed = change->is_freed && work->changes.count == 1 ? change->bytes : 0;
    raise_peak(&view->row->usage, account->live_bytes + freed);
    raise_peak(&memory->kinds[kind], work->live_bytes[kind] + freed);
    growth__note(&view->growth, account->live_bytes, views->progress);
}

static void leave(struct observer *observer, const struct call *call)
{
    struct memory_section *memory = (void *)observer;
    const struct work *work = call->work;
    if (!work || (!work->changes.count && !(work->operation && work->is_counted)))
        return;
    struct process_views *views = table__get(&memory->processes, (uintptr_t)call->process, 0);
    if (!views) {
        views = xcalloc(1, sizeof(*views));
        table__put(&memory->processes, (uintptr_t)call->process, 0, views);
    }
    vec_each (change, &work->changes)
        add_change(memory, views, work, change);
    views->progress += work->kind != WORK_FREE;
    memory->has_shown |= work->changes.count && call->is_shown;
}

static void judge_growth(const struct process_views *views, bool has_ended)
{
    table_each (slot, &views->by_account) {
        const struct view *view = slot->value;
        if (growth__is_steady(&view->growth, views->progress)) {
            view->row->is_growing = true;
            view->row->has_grown |= has_ended;
        }
    }
}

static void free_views(void *views)
{
    table__free(&((struct process_views *)views)->by_account, free);
    free(views);
}

static void process_end(struct observer *observer, const struct process *process)
{
    struct memory_section *memory = (void *)observer;
    struct process_views *views = table__remove(&memory->processes, (uintptr_t)process, 0);
    if (views) {
        judge_growth(views, true);
        free_views(views);
    }
}

static void add_usage(struct grid *grid, const struct usage *usage, bool is_growing)
{
    grid__cell(grid, units__grouped(usage->allocations).text);
    grid__cell(grid, units__grouped(usage->frees).text);
    grid__cell(grid, units__size(usage->peak_bytes).text);
    grid__cell(grid, units__size(usage->live_bytes).text);
    grid__cell(grid, units__grouped(usage->live_blocks).text);
    grid__cell(grid, is_growing ? "growing" : "");
}

static void add_kind(const struct memory_section *memory, struct grid *grid, enum memory_kind kind)
{
    grid__cell(grid, memory_kind__name(kind));
    add_usage(grid, &memory->kinds[kind], false);
    size_t sites = 0;
    vec_each (each, &memory->section.rows) {
        const struct row *row = (const void *)*each;
        if (row->kind != kind || sites++ >= MAX_PRINTED_SITES)
            continue;
        grid__cellf(grid, "  from %s", row->base.name);
        add_usage(grid, &row->usage, row->is_growing);
    }
    if (sites > MAX_PRINTED_SITES)
        grid__add_rest(grid, "  ", sites - MAX_PRINTED_SITES);
}

static void finish(struct observer *observer, const struct trace_totals *totals)
{
    static const char *const titles[] = {"MEMORY", "ALLOCS", "FREES", "PEAK",
                                         "LIVE",   "BLOCKS", "",      NULL};
    struct memory_section *memory = (void *)observer;
    if (!memory->has_shown)
        return;
    vec_each (each, &memory->section.rows)
        ((struct row *)*each)->is_growing = ((struct row *)*each)->has_grown;
    table_each (slot, &memory->processes)
        judge_growth(slot->value, false);
    /* What is growing comes first, then what is still live. */
    vec_each (each, &memory->section.rows) {
        struct row *row = (void *)*each;
        uint64_t live = row->usage.live_bytes;
        row->base.weight = (uint64_t)row->is_growing << 63 | (uint64_t)(live != 0) << 62 |
                           (live ? live : row->usage.peak_bytes) >> 2;
    }
    section__sort(&memory->section);
    struct grid grid = {0};
    grid__columns(&grid, titles);
    for (enum memory_kind kind = MEMORY_KINDS; kind--;)
        if (memory->kinds[kind].allocations || memory->kinds[kind].frees)
            add_kind(memory, &grid, kind);
    section__print_grid(&memory->section.settings, &grid, totals);
}

static void release(struct observer *observer)
{
    table__free(&((struct memory_section *)observer)->processes, free_views);
    section__free(observer);
}

void summary_memory__add(struct audience *audience, const struct output_settings *settings)
{
    static const struct observer_ops ops = {.leave = leave,
                                            .process_end = process_end,
                                            .finish = finish,
                                            .free = release,
                                            .sees_hidden = true};
    section__add(audience, settings, &ops, sizeof(struct memory_section));
}
