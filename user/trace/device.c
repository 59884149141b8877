#include <stdarg.h>
#include <stdio.h>

#include "base/units.h"
#include "trace/device_private.h"
#include "trace/slots.h"

#define MAX_DEVICES 16384
#define MAX_ENTRIES (1U << 17)
/* How long a wait is kept for the intervals of the work that it covered. */
#define PATIENCE_NS (2 * NS_PER_S)

void device_process__note(const struct device_process *state, const char *format, ...)
{
    char text[600];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    const struct process *process = state->process;
    struct trace_note note = {.kind = "device",
                              .pid = process->pid,
                              .time_ns = state->owner->now_ns,
                              .host = process->host,
                              .stream = process->stream};
    audience__note(state->owner->audience, &note, "pid %u: %s", process->pid, text);
}

bool device_process__has_room(struct device_process *state, bool has_room)
{
    if (!has_room && !state->owner->was_full)
        device_process__note(state, "too many devices, events or names to remember, so device "
                                    "times are incomplete from now on");
    state->owner->was_full |= !has_room;
    return has_room;
}

void device_process__tell(const struct device_process *state, struct device_news news)
{
    struct device *used = news.interval ? (struct device *)news.interval->device : NULL;
    if (used && !used->is_told) {
        used->is_told = true;
        if (*used->name)
            device_process__tell(state, (struct device_news){.described = used});
    }
    news.process = state->process;
    audience__tell(state->owner->audience, device, &news);
}

struct device *device_process__device(struct device_process *state, uint64_t handle,
                                      bool is_current)
{
    struct device_time *owner = state->owner;
    struct device *device = table__get(&state->devices, handle, is_current);
    if (device || !device_process__has_room(state, owner->device_count < MAX_DEVICES))
        return device;
    device = owner->spare_devices.count ? owner->spare_devices.items[--owner->spare_devices.count]
                                        : arena__alloc(&owner->arena, sizeof(*device));
    unsigned number = device->number ? device->number : ++owner->device_count;
    *device = (struct device){
        .number = number, .pid = state->process->pid, .handle = handle, .is_current = is_current};
    table__put(&state->devices, handle, is_current, device);
    return device;
}

void device_process__describe(struct device_process *state, struct device *device,
                              const struct device *changed)
{
    bool is_same = !strcmp(device->name, changed->name) && device->bytes == changed->bytes &&
                   device->free_bytes == changed->free_bytes &&
                   device->has_free_bytes == changed->has_free_bytes;
    *device = *changed;
    /* Every short-lived process asks for the name, and once says all that there is to say. */
    struct table *names = &state->owner->device_names;
    if (is_same || (!device->is_told && !device->has_bytes && !device->has_free_bytes &&
                    table__put(names, hash_text(device->name), 0, names)))
        return;
    device->is_told = true;
    device_process__tell(state, (struct device_news){.described = device});
}

void *device_process__entry(struct device_process *state, struct table *table, uint64_t a,
                            uint64_t b, size_t size)
{
    void *entry = table__get(table, a, b);
    if (entry || !device_process__has_room(state, state->owner->entry_count < MAX_ENTRIES))
        return entry;
    state->owner->entry_count++;
    entry = xcalloc(1, size);
    table__put(table, a, b, entry);
    return entry;
}

static const struct device_scope *nest(struct device_process *state,
                                       const struct device_scope *outer, const char *name)
{
    struct device_time *owner = state->owner;
    size_t size = strlen(name) + 1;
    uint64_t hash = hash_bytes(name, size);
    struct device_scope *scope = table__get(&owner->scopes, (uintptr_t)outer, hash);
    if (scope)
        return scope;
    for (const struct device_scope *each = outer; each; each = each->outer)
        if (!strcmp(each->name, name))
            return outer;
    if (!device_process__has_room(state, owner->arena.total_bytes < MAX_DEVICE_ARENA_BYTES &&
                                             owner->scopes.count < MAX_ENTRIES))
        return outer;
    scope = arena__alloc(&owner->arena, sizeof(*scope) + size);
    scope->outer = outer;
    memcpy(scope->name, name, size);
    table__put(&owner->scopes, (uintptr_t)outer, hash, scope);
    return scope;
}

const struct device_scope *device_process__scope(struct device_process *state,
                                                 const struct call *call)
{
    const char *names[MAX_DEVICE_LEVELS];
    size_t count = 0;
    for (int level = 0; level < MAX_DEVICE_LEVELS && (call = call->parent); level++)
        if (call->probe->kind == PROBE_RANGE)
            names[count++] = call->probe->name;
    const struct device_scope *scope = NULL;
    while (count)
        scope = nest(state, scope, names[--count]);
    return scope;
}

static struct device_process *state_for(struct device_time *owner, const struct process *process)
{
    struct device_process *state = table__get(&owner->processes, (uintptr_t)process, 0);
    if (state)
        return state;
    state = xcalloc(1, sizeof(*state));
    state->owner = owner;
    state->process = process;
    TAILQ_INIT(&state->tie_order);
    TAILQ_INIT(&state->waits);
    table__put(&owner->processes, (uintptr_t)process, 0, state);
    return state;
}

static void enter(struct observer *observer, const struct call *call)
{
    struct operation *operation = call->work ? call->work->operation : NULL;
    if (operation && operation->id == call->id)
        operation->device.scope =
            device_process__scope(state_for((void *)observer, call->process), call);
}

static void leave(struct observer *observer, const struct call *call)
{
    struct device_time *owner = (void *)observer;
    if (!call->work)
        return;
    struct device_process *state = state_for(owner, call->process);
    owner->now_ns = call->start_ns + call->duration_ns;
    if (call__has_role(call, API_ROLE_DEVICE_REPORT)) {
        device_reports__take(state, call);
        return;
    }
    device_charges__end_call(state, call);
    if (call->work->has_effect)
        device_queries__take(state, call);
}

static void tick(struct observer *observer, uint64_t now_ns)
{
    struct device_time *owner = (void *)observer;
    owner->now_ns = now_ns;
    if (owner->waited_count && now_ns > PATIENCE_NS)
        table_each (slot, &owner->processes)
            device_charges__expire(slot->value, now_ns - PATIENCE_NS);
}

static void free_state(void *each)
{
    struct device_process *state = each;
    device_charges__expire(state, UINT64_MAX);
    device_reports__free(state);
    device_queries__free(state);
    state->owner->entry_count -= state->clocks.count;
    table__free(&state->clocks, free);
    table__free(&state->devices, NULL);
    free(state);
}

static void process_end(struct observer *observer, const struct process *process)
{
    struct device_time *owner = (void *)observer;
    struct device_process *state = table__remove(&owner->processes, (uintptr_t)process, 0);
    if (!state)
        return;
    device_reports__tell_missing(state);
    table_each (slot, &state->devices)
        if (!((struct device *)slot->value)->is_told)
            vec_push(&owner->spare_devices, slot->value);
    free_state(state);
}

static void loss(struct observer *observer, const struct trace_loss *loss)
{
    (void)loss;
    ((struct device_time *)observer)->losses++;
}

static void release(struct observer *observer)
{
    struct device_time *owner = (void *)observer;
    struct audience nobody = {0};
    owner->audience = &nobody;
    table__free(&owner->processes, free_state);
    device_charges__free_spare(owner);
    table__free(&owner->scopes, NULL);
    table__free(&owner->device_names, NULL);
    vec_free(&owner->spare_devices);
    name_table__free(&owner->kernels, NULL);
    arena__free(&owner->arena);
    free(owner);
}

void device_time__add(struct audience *audience)
{
    static const struct observer_ops ops = {.enter = enter,
                                            .leave = leave,
                                            .process_end = process_end,
                                            .loss = loss,
                                            .tick = tick,
                                            .free = release,
                                            .sees_hidden = true};
    struct device_time *owner = xcalloc(1, sizeof(*owner));
    owner->observer.ops = &ops;
    owner->audience = audience;
    vec_push(&audience->observers, &owner->observer);
}
