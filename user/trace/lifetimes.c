/* The roles that make, name and end handles and blocks. */
#include "trace/open_work.h"

/* Far more than there are layers. */
#define MAX_LAYERS 8

/* A runtime may hand its caller's own handle on to the layer below. That is one reference. */
static bool is_passed_down(const struct call *call, uint64_t object)
{
    const uint32_t roles = API_ROLE_BIT(FREE) | API_ROLE_BIT(RETAIN) | API_ROLE_BIT(DESTROY);
    const struct call *outer = call->enclosing;
    for (int i = 0; outer && i < MAX_LAYERS; i++, outer = outer->enclosing)
        if ((outer->probe->function->roles & roles) &&
            call__slot_or(outer, API_SLOT_OBJECT, 0) == object)
            return true;
    return false;
}

static void apply_to_object(struct open_work *open, uint64_t object)
{
    const struct call *call = open->call;
    struct process_work *process = open->process;
    if (call__has_role(call, API_ROLE_RESET_EVENT))
        queues__reset_event(&process->queues, object);
    if (is_passed_down(call, object)) {
        open->work.is_inner = true;
        return;
    }
    if (call__has_role(call, API_ROLE_FREE))
        blocks__release(&process->blocks, object, &open->work);
    if (call__has_role(call, API_ROLE_RETAIN)) {
        blocks__retain(&process->blocks, object);
        kernels__retain(&process->kernels, object);
        queues__retain(&process->queues, object);
        lists__retain(&process->lists, object);
    }
    if (call__has_role(call, API_ROLE_DESTROY)) {
        kernels__release(&process->kernels, object);
        queues__release(&process->queues, object);
        lists__release(&process->lists, object);
    }
}

static void create_queue(struct process_work *process, const struct call *call)
{
    uint64_t handle = call__slot_or(call, API_SLOT_QUEUE, 0);
    struct queue *queue = handle ? queues__create(&process->queues, call, handle) : NULL;
    lists__forget(&process->lists, handle);
    if (!queue)
        return;
    queue->is_unordered = call__slot_holds(call, API_SLOT_UNORDERED, false);
    queue->follows_legacy =
        queue->is_stream && !call__slot_holds(call, API_SLOT_INDEPENDENT, false);
}

static void bind_queue(struct process_work *process, const struct call *call)
{
    uint64_t handle, queue;
    if (!call__slot(call, API_SLOT_HANDLE, &handle) || !call__slot(call, API_SLOT_QUEUE, &queue))
        return;
    uint64_t *bound = table__get(&process->bindings, handle, 0);
    if (bound)
        *bound = queue;
    else if (bounds__take(process->queues.bounds, BOUND_HANDLES, 1))
        table__put(&process->bindings, handle, 0, xmemdup(&queue, sizeof(queue)));
}

static struct queue *queue_of(struct process_work *process, const struct call *call)
{
    uint64_t handle;
    return call__queue(call, &handle) ? queues__find(&process->queues, call, handle) : NULL;
}

void open_work__apply_lifetimes(struct open_work *open)
{
    const struct call *call = open->call;
    struct process_work *process = open->process;
    struct work *work = &open->work;
    struct queue *queue;
    if (call__has_role(call, API_ROLE_ALLOC)) {
        work->is_inner = open->is_in_alloc;
        work->is_counted = work->has_effect && !work->is_inner;
        work->has_bytes = call__slot(call, API_SLOT_BYTES, &work->bytes);
        /* realloc frees its block unless it fails, which it cannot when asked for nothing. */
        uint64_t replaced = call__slot_or(call, API_SLOT_SOURCE, 0);
        if (replaced && work->has_effect &&
            (call__slot_or(call, API_SLOT_OBJECT, 0) || (work->has_bytes && !work->bytes)))
            blocks__release(&process->blocks, replaced, work);
        blocks__allocate(&process->blocks, call, work);
    }
    /* A capture that went wrong is over too. */
    if (call__has_role(call, API_ROLE_END_CAPTURE) && (queue = queue_of(process, call)))
        lists__end_capture(&process->lists, call, queue);
    if (!work->has_effect)
        return;
    if (call__has_slot(call, API_SLOT_OBJECT) && !call__has_role(call, API_ROLE_ALLOC)) {
        struct handle_list objects;
        call__slot_handles(call, API_SLOT_OBJECT, &objects);
        for (size_t i = 0; i < objects.count; i++)
            apply_to_object(open, objects.items[i]);
        if (work->kind == WORK_FREE)
            work->is_counted = work->changes.count;
    }
    if (call__has_role(call, API_ROLE_NAME_KERNEL))
        kernels__name(&process->kernels, call);
    if (call__has_role(call, API_ROLE_SET_BLOCK))
        kernels__set_block(&process->kernels, call);
    if (call__has_role(call, API_ROLE_CREATE_QUEUE))
        create_queue(process, call);
    if (call__has_role(call, API_ROLE_CREATE_LIST))
        lists__create(&process->lists, call);
    if (call__has_role(call, API_ROLE_RESET_LIST))
        lists__reset(&process->lists, call);
    if (call__has_role(call, API_ROLE_BEGIN_CAPTURE) && (queue = queue_of(process, call)))
        lists__begin_capture(&process->lists, call, queue);
    if (call__has_role(call, API_ROLE_BIND_QUEUE))
        bind_queue(process, call);
}

void process_work__free(struct process_work *process)
{
    if (!process)
        return;
    bounds__give(process->queues.bounds, BOUND_HANDLES, process->bindings.count);
    table__free(&process->bindings, free);
    lists__free(&process->lists);
    queues__free(&process->queues);
    kernels__free(&process->kernels);
    blocks__free(&process->blocks);
    free(process);
}
