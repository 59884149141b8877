/* RANKS: how evenly the ranks of a job are loaded. A rank that is ahead waits for the others in its
 * collectives, so the time in those is shown apart and does not make a rank slow. */
#include "base/escape.h"
#include "base/units.h"
#include "output/section.h"

#define SLOWEST_ROWS 12
#define FASTEST_ROWS 4

struct rank {
    long number;
    const char *host;
    uint64_t calls, failures, own_ns, comm_ns;
    struct table own_ns_by_probe;
};

struct ranks_section {
    struct observer observer;
    struct output_settings settings;
    VEC(struct rank *) ranks;
    struct table by_number_and_host;
    const struct process *last_process;
    struct rank *last_rank;
};

static struct rank *rank_of(struct ranks_section *section, const struct process *process)
{
    if (process == section->last_process && process->rank == section->last_rank->number)
        return section->last_rank;
    const char *host = process->host ? process->host : "";
    uint64_t number = (uint64_t)process->rank, host_hash = hash_text(host);
    struct rank *rank = table__get(&section->by_number_and_host, number, host_hash);
    if (!rank) {
        rank = xmemdup(&(struct rank){.number = process->rank, .host = host}, sizeof(*rank));
        table__put(&section->by_number_and_host, number, host_hash, rank);
        vec_push(&section->ranks, rank);
    }
    section->last_process = process;
    return section->last_rank = rank;
}

/* The launches that a collective makes, and its waits for them, are part of it. */
static bool communicates(const struct call *call)
{
    for (int level = 0; call && level < 8; call = call->parent, level++)
        if (call->probe->function->channel == API_CHANNEL_COMM)
            return true;
    return false;
}

static void leave(struct observer *observer, const struct call *call)
{
    if (!call->is_shown || call->process->rank < 0)
        return;
    struct rank *rank = rank_of((void *)observer, call->process);
    rank->calls++;
    rank->failures += call->failed;
    if (communicates(call)) {
        rank->comm_ns += call__self_ns(call);
        return;
    }
    rank->own_ns += call__self_ns(call);
    uint64_t *ns = table__get(&rank->own_ns_by_probe, (uintptr_t)call->probe, 0);
    if (!ns) {
        ns = xcalloc(1, sizeof(*ns));
        table__put(&rank->own_ns_by_probe, (uintptr_t)call->probe, 0, ns);
    }
    *ns += call__self_ns(call);
}

static void process_end(struct observer *observer, const struct process *process)
{
    (void)process;
    ((struct ranks_section *)observer)->last_process = NULL;
}

static int slowest_first(const void *left, const void *right)
{
    const struct rank *a = *(struct rank *const *)left, *b = *(struct rank *const *)right;
    int order = COMPARE(b->own_ns, a->own_ns);
    order = order ? order : COMPARE(a->number, b->number);
    return order ? order : strcmp(a->host, b->host);
}

static double mean_in(const struct ranks_section *section, const char *function)
{
    double total = 0;
    vec_each (rank, &section->ranks)
        table_each (slot, &(*rank)->own_ns_by_probe)
            if (!strcmp(((const struct probe *)(uintptr_t)slot->a)->name, function))
                total += (double)*(const uint64_t *)slot->value;
    return total / (double)section->ranks.count;
}

/* The function in which it is furthest above the mean, or NULL. */
static const char *find_cause(const struct ranks_section *section, const struct rank *slowest)
{
    const char *cause = NULL;
    double most = 0;
    table_each (slot, &slowest->own_ns_by_probe) {
        const char *function = ((const struct probe *)(uintptr_t)slot->a)->name;
        double ns = (double)*(const uint64_t *)slot->value;
        double excess = ns > most ? ns - mean_in(section, function) : 0;
        if (excess > most) {
            most = excess;
            cause = function;
        }
    }
    return cause;
}

static void add_row(struct grid *grid, const struct rank *rank, double mean_ns, bool has_comm)
{
    grid__cellf(grid, "%ld", rank->number);
    grid__cell(grid, rank->host);
    grid__cell(grid, units__grouped(rank->calls).text);
    grid__cell(grid, units__grouped(rank->failures).text);
    grid__cell(grid, units__time(rank->own_ns).text);
    grid__cellf(grid, "%+.0f%%", mean_ns ? 100 * ((double)rank->own_ns / mean_ns - 1) : 0);
    if (has_comm)
        grid__cell(grid, units__time(rank->comm_ns).text);
}

static void print_verdict(const struct ranks_section *section, double mean_ns)
{
    struct buffer *out = &section->settings.writer->buffer;
    const struct rank *slowest = section->ranks.items[0];
    const char *cause = find_cause(section, slowest);
    out->size--; /* the table's blank line comes after this */
    buffer__printf(out, "imbalance %.0f%% over %s ranks: the slowest is rank %ld",
                   100 * ((double)slowest->own_ns / mean_ns - 1),
                   units__grouped(section->ranks.count).text, slowest->number);
    if (cause) {
        buffer__text(out, ", mostly in ");
        escape__name(out, cause);
    }
    buffer__text(out, "\n\n");
}

static void finish(struct observer *observer, const struct trace_totals *totals)
{
    static const char *const titles[] = {"CALLS", "FAILED", "IN CALLS", "VS MEAN", "IN COMM"};
    struct ranks_section *section = (void *)observer;
    size_t count = section->ranks.count;
    if (count < 2)
        return;
    vec_sort(&section->ranks, slowest_first);
    double mean_ns = 0;
    bool has_comm = false;
    vec_each (rank, &section->ranks) {
        mean_ns += (double)(*rank)->own_ns;
        has_comm |= (*rank)->comm_ns > 0;
    }
    mean_ns /= (double)count;
    struct grid grid = {0};
    grid__column(&grid, "RANKS", true);
    grid__column(&grid, "HOST", true);
    for (size_t i = 0; i < ARRAY_SIZE(titles) - !has_comm; i++)
        grid__column(&grid, titles[i], false);
    for (size_t i = 0; i < count; i++) {
        if (i < SLOWEST_ROWS || i + FASTEST_ROWS >= count) {
            add_row(&grid, section->ranks.items[i], mean_ns, has_comm);
        } else if (i == SLOWEST_ROWS) {
            grid__cellf(&grid, "%zu more", count - SLOWEST_ROWS - FASTEST_ROWS);
            grid__end_row(&grid);
        }
    }
    section__print_grid(&section->settings, &grid, totals);
    if (mean_ns > 0)
        print_verdict(section, mean_ns);
}

static void release(struct observer *observer)
{
    struct ranks_section *section = (void *)observer;
    vec_each (rank, &section->ranks)
        table__free(&(*rank)->own_ns_by_probe, free);
    table__free(&section->by_number_and_host, free);
    vec_free(&section->ranks);
    free(section);
}

void summary_ranks__add(struct audience *audience, const struct output_settings *settings)
{
    static const struct observer_ops ops = {
        .leave = leave, .process_end = process_end, .finish = finish, .free = release};
    struct ranks_section section = {.observer = {&ops}, .settings = *settings};
    vec_push(&audience->observers, xmemdup(&section, sizeof(section)));
}
