#include "trace/lists.h"

#define MAX_CAPTURED_EVENTS 65536

struct list {
    VEC(struct queue_entry) steps;
    uint64_t references;
    bool is_partial;
};

static void clear(struct lists *lists, struct list *list)
{
    vec_each (step, &list->steps) {
        operation__release(step->operation);
        free((void *)step->waits);
        bounds__give(lists->queues->bounds, BOUND_RECORDED, 1 + step->wait_count);
    }
    vec_free(&list->steps);
    list->is_partial = false;
}

static void free_list(struct lists *lists, struct list *list)
{
    if (!list)
        return;
    clear(lists, list);
    bounds__give(lists->queues->bounds, BOUND_HANDLES, 1);
    free(list);
}

static struct list *new_list(struct lists *lists)
{
    if (!bounds__take(lists->queues->bounds, BOUND_HANDLES, 1))
        return NULL;
    return xmemdup(&(struct list){.references = 1}, sizeof(struct list));
}

static void name_list(struct lists *lists, uint64_t handle, struct list *list)
{
    lists__forget(lists, handle);
    if (list && handle)
        table__put(&lists->by_handle, handle, 0, list);
    else
        free_list(lists, list);
}

struct list *lists__find(struct lists *lists, uint64_t handle, bool may_create)
{
    struct list *list = table__get(&lists->by_handle, handle, 0);
    if (list || !may_create || !handle)
        return list;
    list = new_list(lists);
    if (list) {
        list->is_partial = true;
        name_list(lists, handle, list);
    }
    return list;
}

void lists__record(struct lists *lists, struct list *list, const struct queue_entry *entry)
{
    const struct queue_entry *last =
        list->steps.count ? &list->steps.items[list->steps.count - 1] : NULL;
    /* The layers of one launch often name the same list. */
    if (last && entry->operation && last->operation == entry->operation)
        return;
    if (!bounds__take(lists->queues->bounds, BOUND_RECORDED, 1 + entry->wait_count)) {
        list->is_partial = true;
        return;
    }
    struct queue_entry step = *entry;
    operation__hold(step.operation);
    step.waits = step.wait_count ? xmemdup(step.waits, step.wait_count * sizeof(uint64_t)) : NULL;
    vec_push(&list->steps, step);
}

void lists__record_list(struct lists *lists, struct list *list, uint64_t handle)
{
    const struct list *source = lists__find(lists, handle, false);
    if (source == list)
        return;
    list->is_partial |= !source || source->is_partial;
    if (source)
        vec_each (step, &source->steps)
            lists__record(lists, list, step);
}

void lists__create(struct lists *lists, const struct call *call)
{
    struct list *list = new_list(lists);
    if (list && call__has_slot(call, API_SLOT_SOURCE))
        lists__record_list(lists, list, call__slot_or(call, API_SLOT_SOURCE, 0));
    name_list(lists, call__slot_or(call, API_SLOT_LIST, 0), list);
}

void lists__reset(struct lists *lists, const struct call *call)
{
    struct list *list = lists__find(lists, call__slot_or(call, API_SLOT_LIST, 0), false);
    if (list)
        clear(lists, list);
}

void lists__begin_capture(struct lists *lists, const struct call *call, struct queue *queue)
{
    free_list(lists, table__remove(&lists->captures, queue->capture, 0));
    struct list *list = new_list(lists);
    if (!list)
        return;
    uint64_t graph = call__slot_or(call, API_SLOT_LIST, 0);
    if (graph)
        lists__record_list(lists, list, graph);
    queue->capture = ++lists->last_capture;
    table__put(&lists->captures, queue->capture, 0, list);
}

void lists__end_capture(struct lists *lists, const struct call *call, struct queue *queue)
{
    struct list *list = table__remove(&lists->captures, queue->capture, 0);
    if (list)
        name_list(lists, call->failed ? 0 : call__slot_or(call, API_SLOT_LIST, 0), list);
    if (!lists->captures.count)
        table__free(&lists->captured_events, NULL);
}

struct list *lists__capturing(struct lists *lists, struct queue *queue,
                              const struct queue_entry *entry)
{
    if (!lists->captures.count)
        return NULL;
    struct list *list = table__get(&lists->captures, queue->capture, 0);
    for (size_t i = 0; !list && i < entry->wait_count; i++) {
        queue->capture = (uintptr_t)table__get(&lists->captured_events, entry->waits[i], 0);
        list = table__get(&lists->captures, queue->capture, 0);
    }
    if (entry->signal && list && lists->captured_events.count < MAX_CAPTURED_EVENTS)
        table__put(&lists->captured_events, entry->signal, 0, (void *)(uintptr_t)queue->capture);
    else if (entry->signal)
        table__remove(&lists->captured_events, entry->signal, 0);
    return list;
}

static struct operation *run_of(const struct operation *recorded, uint64_t submit_id)
{
    struct operation *run = xmemdup(recorded, sizeof(*run));
    run->submit_id = submit_id;
    run->is_recorded = run->is_done = false;
    run->references = 0;
    operation__hold(run->solver);
    return run;
}

void lists__run(struct lists *lists, uint64_t handle, struct queue *queue, uint64_t submit_id,
                struct operation_list *submitted)
{
    const struct list *list = lists__find(lists, handle, false);
    submitted->is_partial |= !list || list->is_partial;
    if (!list)
        return;
    vec_each (step, &list->steps) {
        struct queue_entry entry = *step;
        /* A runtime may batch in a list what its own caller has launched outright. */
        if (entry.operation && entry.operation->is_recorded) {
            entry.operation = run_of(entry.operation, submit_id);
            operation_list__add(submitted, entry.operation);
        }
        queues__add(lists->queues, queue, &entry);
    }
}

void lists__retain(struct lists *lists, uint64_t handle)
{
    struct list *list = lists__find(lists, handle, false);
    if (list)
        list->references++;
}

void lists__release(struct lists *lists, uint64_t handle)
{
    struct list *list = lists__find(lists, handle, false);
    if (list && !--list->references)
        lists__forget(lists, handle);
}

void lists__forget(struct lists *lists, uint64_t handle)
{
    free_list(lists, table__remove(&lists->by_handle, handle, 0));
}

void lists__free(struct lists *lists)
{
    table_each (slot, &lists->by_handle)
        free_list(lists, slot->value);
    table_each (slot, &lists->captures)
        free_list(lists, slot->value);
    table__free(&lists->by_handle, NULL);
    table__free(&lists->captures, NULL);
    table__free(&lists->captured_events, NULL);
}
