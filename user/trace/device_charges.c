/* Charges intervals to the solver calls that launched them and to the waits that covered them. */
#include "trace/device_private.h"

#define MAX_WAITED (1U << 18)

/* A wait whose work has not all been timed yet. */
struct device_wait {
    TAILQ_ENTRY(device_wait) order;
    uint64_t id, start_ns, end_ns;
    struct operation_list covered;
    size_t unsettled;
};

static struct operation *innermost_solver(struct operation *operation)
{
    return operation->kind == WORK_SOLVE ? operation : operation->solver;
}

void device_charges__add_part(struct operation *operation)
{
    struct operation *solver = innermost_solver(operation);
    for (int level = 0; solver && level < MAX_DEVICE_LEVELS; level++, solver = solver->solver)
        solver->device.parts++;
}

static void tell_total(struct device_process *state, struct operation *solver,
                       enum device_source source, uint64_t duration_ns)
{
    struct device_total total = {solver, source, duration_ns, solver->device.flops};
    if (solver->device.is_shown)
        device_process__tell(state, (struct device_news){.total = &total});
    solver->device.is_shown = false;
}

static void check_total(struct device_process *state, struct operation *solver)
{
    const struct device_state *own = &solver->device;
    if (own->is_complete && own->parts && own->timed_parts == own->parts)
        tell_total(state, solver, own->is_from_queries ? DEVICE_FROM_QUERY : DEVICE_FROM_HELPER,
                   own->total_ns);
}

static void charge_solvers(struct device_process *state, struct operation *operation,
                           const struct device_interval *interval, bool ends_part)
{
    if (interval->source == DEVICE_FROM_EVENTS && operation->kind == WORK_SOLVE)
        tell_total(state, operation, DEVICE_FROM_EVENTS, interval->duration_ns);
    /* How many intervals a list or graph has is not known, so its part stays open. */
    if (interval->source == DEVICE_FROM_EVENTS || operation->submit_id ||
        operation->kind == WORK_SUBMIT)
        return;
    struct operation *solver = innermost_solver(operation);
    for (int level = 0; solver && level < MAX_DEVICE_LEVELS; level++, solver = solver->solver) {
        solver->device.total_ns += interval->duration_ns;
        solver->device.timed_parts += ends_part;
        solver->device.is_from_queries |= interval->source == DEVICE_FROM_QUERY;
        check_total(state, solver);
    }
}

static int by_start(const void *left, const void *right)
{
    const struct operation *a = ((const struct device_share *)left)->operation;
    const struct operation *b = ((const struct device_share *)right)->operation;
    int order = COMPARE(a->device.start_ns, b->device.start_ns);
    return order ? order : COMPARE(a->id, b->id);
}

static void tell_split(const struct device_process *state, const struct device_wait *wait)
{
    VEC(struct device_share) shares = {0};
    vec_each (each, &wait->covered.held)
        if ((*each)->device.is_placed && (*each)->device.intervals == 1)
            vec_push(&shares, (struct device_share){*each, (*each)->device.kernel, 0});
    vec_sort(&shares, by_start);
    uint64_t reached_ns = wait->start_ns;
    vec_each (share, &shares) {
        const struct device_state *times = &share->operation->device;
        uint64_t start_ns = times->start_ns > reached_ns ? times->start_ns : reached_ns;
        uint64_t end_ns = times->end_ns < wait->end_ns ? times->end_ns : wait->end_ns;
        if (end_ns > start_ns) {
            share->duration_ns = end_ns - start_ns;
            reached_ns = end_ns;
        }
    }
    struct device_split split = {wait->id, wait->end_ns - wait->start_ns, shares.items,
                                 shares.count,
                                 wait->covered.held.count - shares.count + wait->covered.forgotten};
    if (shares.count)
        device_process__tell(state, (struct device_news){.split = &split});
    vec_free(&shares);
}

static void end_wait(struct device_process *state, struct device_wait *wait)
{
    tell_split(state, wait);
    vec_each (each, &wait->covered.held)
        (*each)->device.wait = NULL;
    TAILQ_REMOVE(&state->waits, wait, order);
    state->owner->waited_count -= wait->covered.held.count;
    operation_list__clear(&wait->covered);
    device_charges__free_spare(state->owner);
    state->owner->spare_wait = wait;
}

void device_charges__free_spare(struct device_time *owner)
{
    if (!owner->spare_wait)
        return;
    operation_list__free(&owner->spare_wait->covered);
    free(owner->spare_wait);
}

void device_charges__expire(struct device_process *state, uint64_t time_ns)
{
    for (struct device_wait *wait = TAILQ_FIRST(&state->waits), *next;
         wait && wait->end_ns <= time_ns; wait = next) {
        next = TAILQ_NEXT(wait, order);
        end_wait(state, wait);
    }
}

static void cover(struct device_wait *wait, struct operation *operation)
{
    if (!operation || operation->device.wait ||
        !(operation__is_single(operation) || operation->device.is_expected))
        return;
    operation->device.wait = wait;
    operation_list__add(&wait->covered, operation);
    wait->unsettled += !operation->device.is_settled || !operation__is_single(operation);
}

static void begin_wait(struct device_process *state, const struct call *call)
{
    const struct work *work = call->work;
    /* Until a program has shown that it asks for times, only its last wait is worth keeping. */
    if (!state->has_times || state->owner->waited_count >= MAX_WAITED)
        device_charges__expire(state, UINT64_MAX);
    struct device_wait *wait = state->owner->spare_wait;
    state->owner->spare_wait = NULL;
    wait = wait ? wait : xcalloc(1, sizeof(*wait));
    *wait = (struct device_wait){
        .id = call->id,
        .start_ns = call->start_ns,
        .end_ns = call->start_ns + call->duration_ns,
        .covered = {.held = VEC_EMPTIED(&wait->covered.held), .forgotten = work->waited.forgotten}};
    vec_each (each, &work->waited.held)
        cover(wait, *each);
    cover(wait, work->operation);
    TAILQ_INSERT_TAIL(&state->waits, wait, order);
    state->owner->waited_count += wait->covered.held.count;
    if (!wait->unsettled || state->owner->waited_count > 2 * (size_t)MAX_WAITED)
        end_wait(state, wait);
}

static void end_operation(struct device_process *state, const struct call *call)
{
    const struct work *work = call->work;
    struct operation *operation = work->operation;
    struct device_state *own = &operation->device;
    own->queue = work->queue;
    own->returned_ns = call->start_ns + call->duration_ns;
    own->is_void = !work->has_effect || operation->is_recorded;
    if (work->has_effect &&
        (operation__is_single(operation) || (operation->kind != WORK_SOLVE && !own->is_expected)))
        device_charges__add_part(operation);
    if (operation->kind != WORK_SOLVE || !work->has_effect)
        return;
    own->is_complete = call->end == CALL_RETURNED;
    own->is_shown = call->is_shown;
    own->flops = work->has_flops ? work->flops : work->nested_flops;
    check_total(state, operation);
}

void device_charges__end_call(struct device_process *state, const struct call *call)
{
    const struct work *work = call->work;
    if (work->operation && work->operation->id == call->id)
        end_operation(state, call);
    if (work->is_outer_wait && work->has_effect && call->is_shown && call->end == CALL_RETURNED &&
        (work->waited.held.count || work->operation))
        begin_wait(state, call);
}

void device_charges__settle(struct device_process *state, struct operation *operation)
{
    struct device_wait *wait = operation->device.wait;
    bool was_settled = operation->device.is_settled;
    operation->device.is_settled = true;
    if (!was_settled && wait && operation__is_single(operation) && !--wait->unsettled)
        end_wait(state, wait);
}

static bool is_shown(const struct device_process *state, const struct device_interval *interval)
{
    struct call stand_in = {.process = (struct process *)state->process,
                            .start_ns =
                                interval->is_placed ? interval->start_ns : state->owner->now_ns};
    return call_filter__passes(&state->owner->audience->filter, &stand_in, interval->duration_ns);
}

void device_charges__add_interval(struct device_process *state, struct operation *operation,
                                  const struct device_interval *interval, bool ends_part)
{
    state->has_times = true;
    if (is_shown(state, interval))
        device_process__tell(state, (struct device_news){.interval = interval});
    if (!operation)
        return;
    struct device_state *own = &operation->device;
    if (!own->intervals++) {
        own->is_placed = interval->is_placed;
        own->start_ns = interval->start_ns;
        own->end_ns = interval->start_ns + interval->duration_ns;
        own->kernel = interval->kernel;
    }
    charge_solvers(state, operation, interval, ends_part);
    device_charges__settle(state, operation);
}
