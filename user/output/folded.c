/* Folded stacks, for flame graphs: "outer;inner weight". See docs/pictures.md. */
#include <inttypes.h>

#include "base/arena.h"
#include "base/diag.h"
#include "base/escape.h"
#include "base/units.h"
#include "output/formats.h"
#include "trace/symbols.h"
#include "trace/work.h"

/* Past this, the stacks so far are written and forgotten. Readers add up repeated lines. */
#define MAX_STACK_BYTES ((size_t)8 << 20)
#define MAX_NESTING 128
#define MAX_CALLERS 256
#define MAX_AWAITED_NAMES 4

enum weight {
    WEIGHT_TIME,
    WEIGHT_CALLS,
    WEIGHT_COUNTER,
};

struct stack {
    const char *frames;
    uint64_t weight;
};

struct folded {
    struct observer observer;
    struct writer *writer;
    const char *weight_name;
    enum weight weight;
    unsigned counter;
    uint64_t unweighed_calls;

    struct table charged; /* by an open call's id: how much the calls inside it have been given */
    struct name_table by_frames;
    VEC(struct stack *) stacks;
    struct arena memory;
    struct buffer frames;
};

static void start(struct observer *observer, const struct trace_info *info)
{
    struct folded *folded = (void *)observer;
    const char *name = folded->weight_name;
    folded->weight = !strcmp(name, "time")    ? WEIGHT_TIME
                     : !strcmp(name, "calls") ? WEIGHT_CALLS
                                              : WEIGHT_COUNTER;
    if (folded->weight != WEIGHT_COUNTER)
        return;
    struct error error;
    error__format(&error, "--weight '%s': this trace can be weighed by time, calls", name);
    for (unsigned i = 0; i < info->counter_count; i++) {
        /* A level, such as a process's size, does not add up. */
        if (info->layout.recipes[i].unit == COUNTER_LEVEL_BYTES)
            continue;
        folded->counter = i;
        if (!strcmp(name, info->counters[i]))
            return;
        error__format(&error, "%s, %s", error.text, info->counters[i]);
    }
    error__format(&error, "%s; give one of those, or trace with -e a counter that adds up",
                  error.text);
    writer__refuse(folded->writer, &error);
}

/* Semicolons part frames, so a name's own become colons. */
static void add_name(struct buffer *frames, const char *separator, const char *name)
{
    buffer__text(frames, separator);
    size_t at = frames->size;
    name = *name ? name : "[unknown]";
    escape__name(frames, name);
    for (; at < frames->size; at++)
        if (frames->bytes[at] == ';')
            frames->bytes[at] = ':';
}

static void add_frame(struct buffer *frames, const char *name)
{
    add_name(frames, frames->size ? ";" : "", name);
}

/* The first name in alphabetical order, after `previous`, of the work that the call waited for. */
static const char *next_awaited(const struct call *call, const char *previous)
{
    const char *next = NULL;
    vec_each (each, &call->work->waited.held) {
        const struct operation *operation = *each;
        const char *name = operation->kernel ? operation->kernel->name : operation->probe->name;
        if (operation->id != call->id && operation->kind != WORK_SUBMIT && !operation->has_parts &&
            (!previous || strcmp(name, previous) > 0) && (!next || strcmp(name, next) < 0))
            next = name;
    }
    return next;
}

/* The host cannot tell how a wait divides among kernels, so they share one frame. */
static void add_kernels(struct buffer *frames, const struct call *call)
{
    if (call->work->kernel) {
        add_frame(frames, call->work->kernel->name);
        return;
    }
    const char *name = next_awaited(call, NULL);
    if (!name)
        return;
    for (int count = 0; name && count < MAX_AWAITED_NAMES; count++) {
        add_name(frames, count ? " + " : ";", name);
        name = next_awaited(call, name);
    }
    if (call->work->kind != WORK_WAIT)
        add_name(frames, " + ", "its own work");
    if (name || call->work->waited.forgotten)
        buffer__text(frames, " + ...");
}

static void add_callers(struct buffer *frames, const struct call *call)
{
    struct code_frame found[MAX_CALLERS];
    struct callers callers;
    size_t count = 0;
    if (!call__callers(call, &callers) || callers.is_site_only)
        return;
    const struct code_frame *frame;
    while ((frame = callers__next(&callers)) && count < MAX_CALLERS)
        found[count++] = *frame;
    if (frame || callers.shortfall)
        add_frame(frames, "[incomplete]");
    while (count--) {
        if (*found[count].function || !*found[count].module) {
            add_frame(frames, found[count].function);
        } else {
            add_name(frames, ";[", basename(found[count].module));
            buffer__char(frames, ']');
        }
    }
}

static void add_path(struct buffer *frames, const struct call *call)
{
    const struct call *chain[MAX_NESTING];
    size_t count = 0;
    add_frame(frames, call->process->name);
    for (; call && count < MAX_NESTING; call = call->parent)
        chain[count++] = call;
    if (call)
        add_frame(frames, "[truncated]");
    /* Only the outermost call's callers: those of the others would repeat them. */
    for (bool is_in_call = call; count--;) {
        const struct probe *probe = chain[count]->probe;
        if (!is_in_call && probe->kind == PROBE_FUNCTION) {
            add_callers(frames, chain[count]);
            is_in_call = true;
        }
        add_frame(frames, probe->name);
    }
}

static int compare_stacks(const void *a, const void *b)
{
    return strcmp((*(struct stack *const *)a)->frames, (*(struct stack *const *)b)->frames);
}

static void forget_stacks(struct folded *folded)
{
    name_table__free(&folded->by_frames, NULL);
    vec_free(&folded->stacks);
    arena__free(&folded->memory);
}

static void write_stacks(struct folded *folded)
{
    vec_sort(&folded->stacks, compare_stacks);
    vec_each (stack, &folded->stacks) {
        buffer__printf(&folded->writer->buffer, "%s %" PRIu64 "\n", (*stack)->frames,
                       (*stack)->weight);
        writer__commit(folded->writer);
    }
    forget_stacks(folded);
}

/* To the stack in `frames`. */
static void charge(struct folded *folded, uint64_t weight)
{
    if (!weight)
        return;
    if (folded->memory.total_bytes > MAX_STACK_BYTES)
        write_stacks(folded);
    const char *frames = buffer__string(&folded->frames);
    struct stack *stack = name_table__get(&folded->by_frames, frames);
    if (!stack) {
        stack = arena__alloc(&folded->memory, sizeof(*stack));
        stack->frames = arena__text(&folded->memory, frames, folded->frames.size);
        name_table__put(&folded->by_frames, stack->frames, stack);
        vec_push(&folded->stacks, stack);
    }
    stack->weight += weight;
}

/* The weight of a call with all that is inside it. False if that is unknown. */
static bool weigh(const struct folded *folded, const struct call *call, uint64_t inside,
                  uint64_t *weight)
{
    switch (folded->weight) {
    case WEIGHT_TIME:
        *weight = call->duration_ns;
        return call->end == CALL_RETURNED || call->end == CALL_IN_FLIGHT;
    case WEIGHT_CALLS:
        *weight = inside + (call->probe->kind == PROBE_FUNCTION);
        return true;
    default:
        *weight = call->counters[folded->counter];
        return call__knows_counter(call, folded->counter);
    }
}

/* What the filters hide inside a call stays that call's own weight. */
static void leave(struct observer *observer, const struct call *call)
{
    struct folded *folded = (void *)observer;
    enum probe_kind kind = call->probe->kind;
    uint64_t inside = (uintptr_t)table__remove(&folded->charged, call->id, 0), weight = 0;
    /* An async range overlaps other stacks, so its time would be counted twice. */
    bool has_weight = call->is_shown && (kind == PROBE_FUNCTION || kind == PROBE_RANGE);
    bool is_known = has_weight && weigh(folded, call, inside, &weight);
    folded->unweighed_calls += has_weight && !is_known;
    if (is_known && weight > inside) {
        folded->frames.size = 0;
        add_path(&folded->frames, call);
        if (call->work)
            add_kernels(&folded->frames, call);
        charge(folded, weight - inside);
        inside = weight;
    }
    if (call->parent && inside) {
        uint64_t before = (uintptr_t)table__get(&folded->charged, call->parent->id, 0);
        /* It is never 0, which a table cannot hold. */
        uintptr_t sum = before + inside > before ? before + inside : UINT64_MAX;
        table__put(&folded->charged, call->parent->id, 0, (void *)sum);
    }
}

static void finish(struct observer *observer, const struct trace_totals *totals)
{
    struct folded *folded = (void *)observer;
    (void)totals;
    write_stacks(folded);
    writer__flush(folded->writer);
    if (folded->unweighed_calls && !folded->writer->failure)
        diag("the folded stacks leave out %s call%s whose %s is unknown; --weight calls has all",
             units__grouped(folded->unweighed_calls).text, plural(folded->unweighed_calls),
             folded->weight == WEIGHT_TIME ? "duration" : "count");
}

static void release(struct observer *observer)
{
    struct folded *folded = (void *)observer;
    forget_stacks(folded);
    table__free(&folded->charged, NULL);
    buffer__free(&folded->frames);
    free(folded);
}

void folded__add(struct audience *audience, const struct output_settings *settings)
{
    static const struct observer_ops ops = {
        .start = start, .leave = leave, .finish = finish, .free = release};
    struct folded folded = {.observer = {&ops},
                            .writer = settings->writer,
                            .weight_name = settings->weight ? settings->weight : "time"};
    vec_push(&audience->observers, xmemdup(&folded, sizeof(folded)));
}
