#include "trace/correlation.h"

#include "trace/dimensions.h"
#include "trace/open_work.h"

/* So that a deep recursion of calls with no role does not make each entry slow. */
#define MAX_PLAIN_LEVELS 256

struct correlation {
    struct observer observer;
    struct audience *audience;
    struct bounds bounds;
    struct kernel_names kernel_names;
    struct table processes;  /* by their address */
    struct table dimensions; /* by function */
    struct table open;       /* every open_work that was made, by its address */
    struct open_work *spare;
    struct open_work *ended; /* the outputs still need it until the next event */
    bool has_lost_anywhere;
};

static struct process_work *process_for(struct correlation *correlation,
                                        const struct process *process)
{
    struct process_work *state = table__get(&correlation->processes, (uintptr_t)process, 0);
    if (state)
        return state;
    state = xcalloc(1, sizeof(*state));
    state->kernels.names = &correlation->kernel_names;
    state->queues.bounds = state->blocks.bounds = &correlation->bounds;
    state->lists.queues = &state->queues;
    table__put(&correlation->processes, (uintptr_t)process, 0, state);
    return state;
}

static uint64_t dimensions_for(struct correlation *correlation, const struct api_function *function)
{
    uint64_t *known = table__get(&correlation->dimensions, (uintptr_t)function, 0);
    if (!known) {
        known = xmemdup(&(uint64_t){dimensions__of(function)}, sizeof(*known));
        table__put(&correlation->dimensions, (uintptr_t)function, 0, known);
    }
    return *known;
}

static enum work_kind kind_of(const struct api_function *function)
{
    static const struct {
        enum api_role role;
        enum work_kind kind;
    } kinds[] = {
        {API_ROLE_LAUNCH, WORK_LAUNCH}, {API_ROLE_COPY, WORK_COPY},
        {API_ROLE_FILL, WORK_FILL},     {API_ROLE_SUBMIT, WORK_SUBMIT},
        {API_ROLE_SOLVE, WORK_SOLVE},   {API_ROLE_COLLECTIVE, WORK_COLLECTIVE},
        {API_ROLE_SYNC, WORK_WAIT},     {API_ROLE_MARKER, WORK_MARKER},
        {API_ROLE_ALLOC, WORK_ALLOC},   {API_ROLE_FREE, WORK_FREE},
    };
    for (size_t i = 0; i < ARRAY_SIZE(kinds); i++)
        if (api_function__has_role(function, kinds[i].role))
            return kinds[i].kind;
    return WORK_NONE;
}

static void retire_ended(struct correlation *correlation)
{
    struct open_work *open = correlation->ended;
    if (!open)
        return;
    operation__release(open->work.operation);
    open->work.operation = NULL;
    operation_list__clear(&open->work.waited);
    operation_list__clear(&open->work.submitted);
    open->next_spare = correlation->spare;
    correlation->spare = open;
    correlation->ended = NULL;
}

static struct open_work *new_open(struct correlation *correlation)
{
    struct open_work *open = correlation->spare;
    if (!open) {
        open = xcalloc(1, sizeof(*open));
        table__put(&correlation->open, (uintptr_t)open, 0, open);
    }
    correlation->spare = open->next_spare;
    const struct work *old = &open->work;
    *open = (struct open_work){.work = {.waited.held = VEC_EMPTIED(&old->waited.held),
                                        .submitted.held = VEC_EMPTIED(&old->submitted.held),
                                        .changes = VEC_EMPTIED(&old->changes)}};
    return open;
}

/* A hidden call stands for nothing, so that a replay under a filter counts as a live trace would.
 */
static void find_surroundings(struct open_work *open)
{
    const struct call *call = open->call->enclosing;
    for (int i = 0; call && !call->work && i < MAX_PLAIN_LEVELS; i++)
        call = call->enclosing;
    struct open_work *outer = call ? open_work__of(call) : NULL;
    if (!outer)
        return;
    enum work_kind kind = call->id ? outer->work.kind : WORK_NONE;
    open->transfer = kind >= WORK_LAUNCH && kind <= WORK_SUBMIT ? outer : outer->transfer;
    open->solver = kind == WORK_SOLVE ? outer : outer->solver;
    open->wait = call->id && outer->work.is_wait ? outer : outer->wait;
    open->is_in_flops = outer->is_in_flops || (kind == WORK_SOLVE && outer->work.has_flops);
    open->is_in_alloc = outer->is_in_alloc || (call->id && call__has_role(call, API_ROLE_ALLOC));
}

static void enter(struct observer *observer, const struct call *call)
{
    struct correlation *correlation = (void *)observer;
    const struct api_function *function = call->probe->function;
    if (!function->roles)
        return;
    retire_ended(correlation);
    struct open_work *open = new_open(correlation);
    struct work *work = &open->work;
    open->call = call;
    open->process = process_for(correlation, call->process);
    open->horizon = open->process->queues.next_sequence;
    open->process->blocks.has_gaps |= correlation->has_lost_anywhere;
    find_surroundings(open);
    work->kind = kind_of(function);
    work->live_bytes = open->process->blocks.live_bytes;
    work->live_blocks = open->process->blocks.live_blocks;
    if (work->kind == WORK_SOLVE)
        work->dimensions = dimensions_for(correlation, function);
    if (work->kind >= WORK_LAUNCH && work->kind <= WORK_WAIT)
        open_work__describe(open);
    ((struct call *)call)->work = work;
}

static void leave(struct observer *observer, const struct call *call)
{
    struct correlation *correlation = (void *)observer;
    struct open_work *open = open_work__of(call);
    if (!open)
        return;
    retire_ended(correlation);
    struct work *work = &open->work;
    work->has_effect = !call->failed && call__slot_holds(call, API_SLOT_WHEN, true);
    if (work->kind >= WORK_LAUNCH && work->kind <= WORK_MARKER)
        open_work__perform(open);
    if (work->is_wait)
        open_work__end_wait(open);
    work->is_outer_wait = work->is_wait && !open->wait;
    if (work->kind == WORK_WAIT) {
        work->is_inner = open->wait;
        work->is_counted = work->has_effect && work->is_outer_wait;
    }
    open_work__apply_lifetimes(open);
    correlation->ended = open;
    if (correlation->bounds.reached != correlation->bounds.told)
        bounds__tell(&correlation->bounds, correlation->audience, call->start_ns);
}

static void process_end(struct observer *observer, const struct process *process)
{
    struct correlation *correlation = (void *)observer;
    process_work__free(table__remove(&correlation->processes, (uintptr_t)process, 0));
}

static void loss(struct observer *observer, const struct trace_loss *loss)
{
    (void)loss;
    ((struct correlation *)observer)->has_lost_anywhere = true;
}

static void release(struct observer *observer)
{
    struct correlation *correlation = (void *)observer;
    table_each (slot, &correlation->open) {
        struct work *work = slot->value;
        operation__release(work->operation);
        operation_list__free(&work->waited);
        operation_list__free(&work->submitted);
        vec_free(&work->changes);
    }
    table__free(&correlation->open, free);
    table_each (slot, &correlation->processes)
        process_work__free(slot->value);
    table__free(&correlation->processes, NULL);
    table__free(&correlation->dimensions, free);
    kernel_names__free(&correlation->kernel_names);
    free(correlation);
}

void correlation__add(struct audience *audience)
{
    static const struct observer_ops ops = {.enter = enter,
                                            .leave = leave,
                                            .process_end = process_end,
                                            .loss = loss,
                                            .free = release,
                                            .sees_hidden = true};
    struct correlation *correlation = xcalloc(1, sizeof(*correlation));
    correlation->observer.ops = &ops;
    correlation->audience = audience;
    correlation->kernel_names.bounds = &correlation->bounds;
    vec_push(&audience->observers, &correlation->observer);
}
