#include "trace/trace.h"

#include <errno.h>

#include "base/diag.h"
#include "base/units.h"
#include "trace/nesting.h"
#include "trace/symbols.h"

#define TICK_NS (100 * NS_PER_MS)
#define MAX_PROCESSES (1U << 17)
#define MAX_COMMAND_BYTES 1024

struct trace {
    struct audience *audience;
    struct probes probes;
    struct nesting nesting;
    struct gt_header *start; /* a copy of that record, which `info` points into */
    struct trace_info info;
    uint64_t now_ns, next_tick_ns;
    uint64_t lost_calls;
    bool has_ended;
};

struct trace *trace__new(struct audience *audience, const struct function_filter *filter)
{
    struct trace *trace = xcalloc(1, sizeof(*trace));
    trace->audience = trace->nesting.audience = audience;
    trace->probes.filter = filter;
    return trace;
}

static void take_start(struct trace *trace, const struct gt_header *record)
{
    record = trace->start = xmemdup(record, record->size);
    struct trace_info *info = &trace->info;
    *info = (struct trace_info){.version = record__text(record, TAG_VERSION),
                                .host = record__text(record, TAG_HOST),
                                .kernel = record__text(record, TAG_KERNEL),
                                .realtime_ns = record__number(record, TAG_REALTIME_NS, 0)};
    for (const char *name; info->counter_count < GT_MAX_COUNTERS &&
                           (name = record__nth_text(record, TAG_COUNTER, info->counter_count));)
        info->counters[info->counter_count++] = name;
    trace->nesting.counter_count = info->counter_count;
    trace->nesting.argument_registers = (unsigned)record__number(record, TAG_ARGUMENT_REGISTERS, 0);
    trace->nesting.origin_ns = record->time_ns;
    audience__tell(trace->audience, start, info);
}

static void tell_note(struct trace *trace, const char *kind, char *text)
{
    struct trace_note note = {.kind = kind, .text = text, .time_ns = trace->now_ns};
    audience__tell(trace->audience, note, &note);
    free(text);
}

static void take_note(struct trace *trace, const struct gt_header *record)
{
    struct trace_note note = {.kind = record__text(record, TAG_KIND),
                              .text = record__text(record, TAG_TEXT),
                              .pid = record->pid,
                              .time_ns = nesting__time(&trace->nesting, record->time_ns),
                              .duration_ns = record__number(record, TAG_DURATION_NS, 0)};
    audience__tell(trace->audience, note, &note);
}

static void tell_loss(struct trace *trace, const struct gt_header *record, uint64_t calls)
{
    struct trace_loss loss = {record->pid, record->tid,
                              nesting__time(&trace->nesting, record->time_ns), calls};
    trace->lost_calls += calls;
    trace->audience->totals.lost_calls += calls;
    audience__tell(trace->audience, loss, &loss);
}

static void take_process(struct trace *trace, const struct gt_header *record)
{
    struct process *process = nesting__process(&trace->nesting, record->pid);
    process->rank = (long)record__number(record, TAG_RANK, (uint64_t)-1);
    free(process->command);
    process->command = xstrndup(record__text(record, TAG_COMMAND), MAX_COMMAND_BYTES);
}

/* The loader's word on a process can overtake BPF's, so what is already known of it stays. */
static void inherit(struct process *process, long rank, const char *command)
{
    if (process->command)
        return;
    process->rank = rank;
    process->command = command ? xstrdup(command) : NULL;
}

static void take_exec(struct trace *trace, uint32_t pid)
{
    struct process *old = nesting__process(&trace->nesting, pid);
    long rank = old->rank;
    char *command = old->command ? xstrdup(old->command) : NULL;
    nesting__end_process(&trace->nesting, pid, CALL_UNWOUND, trace->now_ns);
    inherit(nesting__process(&trace->nesting, pid), rank, command);
    nesting__process(&trace->nesting, pid)->is_seen_from_start = true;
    free(command);
}

static void take_task(struct trace *trace, const struct gt_task *task)
{
    struct nesting *nesting = &trace->nesting;
    uint32_t pid = task->header.pid;
    if (task->event == GT_TASK_FIRST_CALL || task->event == GT_TASK_THREAD_EXIT)
        nesting__end_thread(nesting, pid, task->header.tid);
    if (task->event == GT_TASK_FIRST_CALL)
        memcpy(nesting__process(nesting, pid)->name, task->name, sizeof(task->name));
    if (task->event == GT_TASK_FORK) {
        const struct process *parent = table__get(&nesting->processes, task->parent, 0);
        if (parent)
            inherit(nesting__process(nesting, pid), parent->rank, parent->command);
    }
    if (task->event == GT_TASK_EXEC)
        take_exec(trace, pid);
    if (task->event == GT_TASK_PROCESS_EXIT)
        nesting__end_process(nesting, pid, CALL_IN_FLIGHT, trace->now_ns);
}

static void take_end(struct trace *trace, const struct gt_header *record)
{
    trace->has_ended = true;
    /* Threads that were still losing calls had no chance to say so. */
    uint64_t lost = record__number(record, TAG_LOST_CALLS, 0);
    if (lost > trace->lost_calls)
        tell_loss(trace, record, lost - trace->lost_calls);
    uint64_t unspilled = record__number(record, TAG_UNSPILLED, 0);
    if (unspilled)
        tell_note(trace, "info",
                  xasprintf("%s returns or exits were dropped without trace, so calls shown as "
                            "unwound or in flight may have returned; raise --ring-size",
                            units__grouped(unspilled).text));
}

static size_t least_size(unsigned kind)
{
    switch (kind) {
    case GT_RECORD_ENTRY:
        return sizeof(struct gt_entry);
    case GT_RECORD_EXIT:
    case GT_RECORD_LOST_EXIT:
        return sizeof(struct gt_exit);
    case GT_RECORD_LOSS:
        return sizeof(struct gt_loss);
    case GT_RECORD_TASK:
        return sizeof(struct gt_task);
    default:
        return sizeof(struct gt_header);
    }
}

static void advance(struct trace *trace, uint64_t monotonic_ns)
{
    uint64_t now_ns = nesting__time(&trace->nesting, monotonic_ns);
    if (now_ns > trace->now_ns)
        trace->now_ns = now_ns;
    if (now_ns >= trace->next_tick_ns) {
        trace->next_tick_ns = now_ns + TICK_NS - TICK_NS / 8;
        audience__tell(trace->audience, tick, now_ns);
    }
}

static int take_entry(struct trace *trace, const struct gt_entry *entry, struct error *error)
{
    const struct probe *probe = probes__find(&trace->probes, entry->probe);
    if (probe && nesting__enter(&trace->nesting, entry, probe))
        return 0;
    return error__set(error, -EBADMSG, "a call's entry is malformed, or too many are open at once");
}

int trace__take(struct trace *trace, const struct gt_header *record, struct error *error)
{
    if (record->size < least_size(record->kind) || trace->has_ended ||
        !trace->start != (record->kind == RECORD_START))
        return error__set(error, -EBADMSG, "a record of kind %d is too short or out of place",
                          record->kind);
    if (trace->nesting.processes.count > MAX_PROCESSES)
        return error__set(error, -EBADMSG, "over %u processes are running at once", MAX_PROCESSES);
    /* The loader's other records overtake those in the ring, so their times are no guide. */
    if (record->kind < RECORD_START || record->kind == RECORD_TICK || record->kind == RECORD_END)
        advance(trace, record->time_ns);

    switch (record->kind) {
    case GT_RECORD_ENTRY:
        return take_entry(trace, (const void *)record, error);
    case GT_RECORD_EXIT:
        return nesting__exit(&trace->nesting, (const void *)record)
                   ? 0
                   : error__set(error, -EBADMSG, "a call's exit is malformed");
    case GT_RECORD_LOST_EXIT:
        nesting__lose_exit(&trace->nesting, ((const struct gt_exit *)record)->sequence);
        break;
    case GT_RECORD_LOSS:
        tell_loss(trace, record, ((const struct gt_loss *)record)->calls);
        break;
    case GT_RECORD_TASK:
        take_task(trace, (const void *)record);
        break;
    case RECORD_START:
        take_start(trace, record);
        break;
    case RECORD_LIBRARY:
        return probes__add_library(&trace->probes, record, error);
    case RECORD_PROBE:
        return probes__add(&trace->probes, record, error);
    case RECORD_PROCESS:
        take_process(trace, record);
        break;
    case RECORD_SYMBOL:
        process__add_symbol(nesting__process(&trace->nesting, record->pid), record);
        break;
    case RECORD_NOTE:
        take_note(trace, record);
        break;
    case RECORD_CALL_LEFT:
        nesting__call_left(&trace->nesting, record__number(record, TAG_SEQUENCE, 0));
        break;
    case RECORD_END:
        take_end(trace, record);
        break;
    case RECORD_TICK:
        break;
    default:
        debug(DEBUG_TRACE, "skipping a record of kind %d", record->kind);
    }
    return 0;
}

void trace__finish(struct trace *trace)
{
    struct audience *audience = trace->audience;
    if (!trace->start) {
        trace->info = (struct trace_info){.version = "", .host = "", .kernel = ""};
        audience__tell(audience, start, &trace->info);
    }
    nesting__finish(&trace->nesting, trace->now_ns);
    if (trace->nesting.late_exits)
        tell_note(trace, "info",
                  xasprintf("%s of the calls shown as left without a return did return later; "
                            "the program switches stacks in a way that confuses their nesting",
                            units__grouped(trace->nesting.late_exits).text));
    audience->totals.duration_ns = trace->now_ns;
    audience->totals.is_truncated = !trace->has_ended;
    audience__tell(audience, finish, &audience->totals);
}

const struct probes *trace__probes(const struct trace *trace)
{
    return &trace->probes;
}

void trace__free(struct trace *trace)
{
    if (!trace)
        return;
    /* One that was never finished still has to let go of its calls, though nobody is told. */
    trace->nesting.audience = &(struct audience){0};
    nesting__finish(&trace->nesting, 0);
    probes__free(&trace->probes);
    free(trace->start);
    free(trace);
}
