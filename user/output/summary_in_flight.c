/* IN FLIGHT: the calls that had not returned when the trace or their process ended. */
#include "base/units.h"
#include "output/section.h"
#include "output/work_text.h"

#define MAX_ROWS 1000

struct row {
    uint64_t id, elapsed_ns;
    uint32_t pid, tid;
    unsigned depth;
    const char *name, *host;
    unsigned stream;
    long rank;
    bool began_earlier;
    char *site; /* "" if unknown */
    char *wait; /* "waiting on: ...", or "" */
};

struct in_flight_section {
    struct observer observer;
    struct output_settings settings;
    VEC(struct row) rows;
    uint64_t left_out;
    bool has_ranks, has_streams, has_sites;
};

static void leave(struct observer *observer, const struct call *call)
{
    struct in_flight_section *section = (void *)observer;
    if (!call->is_shown || call->end != CALL_IN_FLIGHT)
        return;
    if (section->rows.count == MAX_ROWS) {
        section->left_out++;
        return;
    }
    struct buffer site = {0}, wait = {0};
    work_text__add_wait(&wait, "", call);
    if (call__site(call))
        code_frame__describe(call__site(call), &site);
    section->has_sites |= site.size;
    vec_push(&section->rows,
             (struct row){call->id, call->duration_ns, call->process->pid, call->tid, call->depth,
                          call->probe->name, call->process->host, call->process->stream,
                          call->process->rank, call->began_earlier, buffer__string(&site),
                          buffer__string(&wait)});
    section->has_ranks |= call->process->rank >= 0;
    section->has_streams |= call->process->stream > 0;
}

static int by_thread(const void *left, const void *right)
{
    const struct row *a = left, *b = right;
    if (a->rank != b->rank || a->stream != b->stream)
        return a->rank != b->rank ? COMPARE(a->rank, b->rank) : COMPARE(a->stream, b->stream);
    return a->tid != b->tid ? COMPARE(a->tid, b->tid) : COMPARE(a->id, b->id);
}

static void finish(struct observer *observer, const struct trace_totals *totals)
{
    struct in_flight_section *section = (void *)observer;
    struct grid grid = {0};
    grid__column(&grid, "IN FLIGHT", true);
    if (section->has_ranks)
        grid__column(&grid, "RANK", false);
    if (section->has_streams)
        grid__column(&grid, "HOST", true);
    grid__column(&grid, "PID", false);
    grid__column(&grid, "TID", false);
    grid__column(&grid, "FOR", false);
    grid__column(&grid, section->has_sites ? "CALLED FROM" : "", true);
    grid__column(&grid, "", true);
    vec_sort(&section->rows, by_thread);
    vec_each (row, &section->rows) {
        grid__cellf(&grid, "%*s%s", row->depth < 16 ? 2 * (int)row->depth : 32, "", row->name);
        if (section->has_ranks)
            grid__cell(&grid, row->rank < 0 ? "" : units__plain((uint64_t)row->rank).text);
        if (section->has_streams)
            grid__cell(&grid, row->host ? row->host : "");
        grid__cell(&grid, units__plain(row->pid).text);
        grid__cell(&grid, units__plain(row->tid).text);
        grid__cellf(&grid, "%s%s", row->began_earlier ? "over " : "",
                    units__time(row->elapsed_ns).text);
        grid__cell(&grid, row->site);
        grid__cell(&grid, row->wait);
    }
    if (section->left_out)
        grid__add_rest(&grid, "", section->left_out);
    section__print_grid(&section->settings, &grid, totals);
}

static void release(struct observer *observer)
{
    struct in_flight_section *section = (void *)observer;
    vec_each (row, &section->rows) {
        free(row->site);
        free(row->wait);
    }
    vec_free(&section->rows);
    free(observer);
}

void summary_in_flight__add(struct audience *audience, const struct output_settings *settings)
{
    static const struct observer_ops ops = {.leave = leave, .finish = finish, .free = release};
    struct in_flight_section section = {.observer = {&ops}, .settings = *settings};
    vec_push(&audience->observers, xmemdup(&section, sizeof(section)));
}
