/* SOLVERS: a row per outermost solver call and its sizes, the one that took longest first. */
#include "base/units.h"
#include "output/section.h"
#include "output/work_text.h"

/* Past this, each function has one more row for all other sizes. */
#define MAX_ROWS 10000
/* A probed call costs microseconds, so one in every so many nanoseconds is a few percent. */
#define NS_PER_HARMLESS_PROBE 100000

struct rate {
    double flops;
    uint64_t ns;
};

struct row {
    struct section_row base;
    uint64_t count, failures, host_ns;
    double flops;
    bool has_flops;
    bool is_floor;          /* only the flops of the calls inside are known */
    struct rate timed;      /* of the calls that do their arithmetic before they return */
    struct rate waited;     /* of the others, each up to the end of the wait that covered it */
    uint64_t nested_solves; /* in the timed calls */
    const struct process *span_process;
    uint64_t span_start_ns, span_end_ns;
};

static uint64_t function_key(const struct probe *probe)
{
    return hash_text(probe->name);
}

static struct row *find_row(const struct section *section, const struct operation *operation)
{
    uint64_t function = function_key(operation->probe);
    struct row *row = section__find(section, function, operation->shape);
    return row ? row : section__find(section, ~function, 0);
}

static struct row *row_for(struct section *section, const struct call *call)
{
    struct row *row = find_row(section, call->work->operation);
    if (row)
        return row;
    bool is_full = section->rows.count >= MAX_ROWS;
    uint64_t function = function_key(call->probe);
    struct buffer name = {0};
    buffer__printf(&name, "%s(%s", call->probe->name, is_full ? "other sizes" : "");
    if (!is_full)
        work_text__add_sizes(&name, call);
    buffer__char(&name, ')');
    row = section__new_row(section, is_full ? ~function : function,
                           is_full ? 0 : call->work->operation->shape, buffer__string(&name),
                           sizeof(*row));
    buffer__free(&name);
    return row;
}

static void add_call(struct section *section, const struct call *call)
{
    const struct work *work = call->work;
    if (!work->has_effect && !call->failed)
        return;
    struct row *row = row_for(section, call);
    if (work->operation->is_recorded)
        return;
    uint64_t time_ns = call->end == CALL_RETURNED ? call->duration_ns : 0;
    row->count++;
    row->failures += call->failed;
    row->host_ns += time_ns;
    row->base.weight += time_ns;
    if (call->failed || call->end == CALL_IN_FLIGHT || (!work->has_flops && !work->nested_flops))
        return;
    double flops = (double)(work->has_flops ? work->flops : work->nested_flops);
    row->flops += flops;
    row->has_flops = true;
    row->is_floor |= !work->has_flops;
    if (work->is_timed && time_ns) {
        row->timed.flops += flops;
        row->timed.ns += time_ns;
        row->nested_solves += work->nested_solves;
    }
}

/* Calls that were in the queue together share their time. Where the spans do not simply overlap,
 * time is counted twice rather than not at all, so that the rate stays a lower bound. */
static void add_span(struct row *row, const struct call *wait, uint64_t start_ns)
{
    uint64_t end_ns = wait->start_ns + wait->duration_ns, from_ns = start_ns;
    if (row->span_process == wait->process && start_ns >= row->span_start_ns &&
        start_ns < row->span_end_ns) {
        from_ns = row->span_end_ns;
    } else {
        row->span_process = wait->process;
        row->span_start_ns = start_ns;
    }
    row->span_end_ns = end_ns > from_ns ? end_ns : from_ns;
    row->waited.ns += row->span_end_ns - from_ns;
}

static bool is_outermost_solve(const struct operation *operation)
{
    return operation->kind == WORK_SOLVE && !operation->solver;
}

static void add_wait(struct section *section, const struct call *call)
{
    vec_each (each, &call->work->waited.held) {
        const struct operation *solve = *each;
        if (!is_outermost_solve(solve) || !solve->has_flops || solve->submit_id ||
            (solve->is_queue_assumed && !call->work->awaits_all))
            continue;
        struct row *row = find_row(section, solve);
        if (row) {
            row->waited.flops += (double)solve->flops;
            add_span(row, call, solve->start_ns);
        }
    }
}

static void leave(struct observer *observer, const struct call *call)
{
    struct section *section = (void *)observer;
    const struct work *work = call->work;
    if (!work || !call->is_shown)
        return;
    if (work->kind == WORK_SOLVE && !work->is_inner)
        add_call(section, call);
    vec_each (each, &work->submitted.held) {
        struct row *row = is_outermost_solve(*each) ? find_row(section, *each) : NULL;
        if (row) {
            row->count++;
            row->has_flops |= (*each)->has_flops;
            row->flops += (*each)->has_flops ? (double)(*each)->flops : 0;
        }
    }
    if (work->is_outer_wait && work->has_effect && call->end == CALL_RETURNED)
        add_wait(section, call);
}

static void add_cells(struct grid *grid, const struct section_row *base)
{
    const struct row *row = (const void *)base;
    const struct rate *rate = row->timed.ns ? &row->timed : &row->waited;
    uint64_t flops = row->flops < 0x1p64 ? (uint64_t)row->flops : UINT64_MAX;
    grid__cell(grid, units__grouped(row->count).text);
    grid__cellf(grid, "%s%s", row->is_floor ? "≥" : "",
                row->has_flops ? units__rounded(flops).text : "-");
    grid__cell(grid, row->host_ns ? units__time(row->host_ns).text : "-");
    bool is_slowed = row->nested_solves > row->timed.ns / NS_PER_HARMLESS_PROBE;
    double speed = rate->ns ? rate->flops / (double)rate->ns : 0;
    if (rate->ns)
        grid__cellf(grid, speed < 100 ? "%s%.3g" : "%s%.0f",
                    row->is_floor || is_slowed || rate == &row->waited ? "≥" : "", speed);
    else
        grid__cell(grid, "-");
    struct buffer remarks = {0};
    if (rate == &row->waited && rate->ns)
        buffer__printf(&remarks, ", done within %s", units__time(rate->ns).text);
    if (is_slowed)
        buffer__printf(&remarks, ", slowed by probing %s inner call%s; -f avoids that",
                       units__grouped(row->nested_solves).text, plural(row->nested_solves));
    if (row->failures)
        buffer__printf(&remarks, ", %s failed", units__grouped(row->failures).text);
    grid__remarks(grid, &remarks);
}

static void finish(struct observer *observer, const struct trace_totals *totals)
{
    static const char *const titles[] = {"SOLVERS", "COUNT", "FLOPS", "HOST TIME",
                                         "GFLOP/S", "",      NULL};
    section__print((void *)observer, &(struct section_layout){titles, add_cells}, totals);
}

void summary_solvers__add(struct audience *audience, const struct output_settings *settings)
{
    static const struct observer_ops ops = {
        .leave = leave, .finish = finish, .free = section__free};
    section__add(audience, settings, &ops, sizeof(struct section));
}
