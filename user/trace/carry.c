#include "trace/carry.h"

#include "trace/nesting.h"
#include "trace/trace.h"

#define MAX_NOTE_BYTES ((size_t)64 << 10)
/* Of one process. A program that makes handles without end would otherwise fill every part. */
#define MAX_SETUP_BYTES ((size_t)4 << 20)
#define SETUP_ROLES \
    (API_ROLE_BIT(NAME_KERNEL) | API_ROLE_BIT(CREATE_QUEUE) | API_ROLE_BIT(BIND_QUEUE))

struct carried_process {
    struct buffer symbols, setup_calls;
};

struct carry {
    struct observer observer;
    struct audience audience;
    struct trace *trace;
    struct buffer start, definitions, notes, requests, record;
    struct table processes; /* by pid */
    const struct gt_header *current;
    uint64_t now_ns; /* as in records */
};

static void give_all(const struct buffer *records, struct record_sink sink)
{
    record_sink__give(sink, records->bytes, records->size);
}

static struct carried_process *process_for(struct carry *carry, uint32_t pid)
{
    struct carried_process *process = table__get(&carry->processes, pid, 0);
    if (!process) {
        process = xcalloc(1, sizeof(*process));
        table__put(&carry->processes, pid, 0, process);
    }
    return process;
}

static void free_process(void *value)
{
    struct carried_process *process = value;
    if (!process)
        return;
    buffer__free(&process->symbols);
    buffer__free(&process->setup_calls);
    free(process);
}

static void drop_older_half(struct buffer *records)
{
    size_t at = 0;
    while (at < records->size / 2)
        at += ((const struct gt_header *)(records->bytes + at))->size;
    records->size -= at;
    memmove(records->bytes, records->bytes + at, records->size);
}

static void begin_call(struct buffer *record, const struct call *call)
{
    const struct gt_header *entry = &nesting__entry(call)->header;
    record__begin(record, RECORD_CARRIED_CALL, entry->time_ns, entry->pid);
    record__add(record, TAG_ENTRY, entry, entry->size);
}

static void leave(struct observer *observer, const struct call *call)
{
    struct carry *carry = (void *)observer;
    const struct gt_exit *exit = (const void *)carry->current;
    if (call->end != CALL_RETURNED || call->failed ||
        !(call->probe->function->roles & SETUP_ROLES) ||
        exit->sequence != nesting__entry(call)->sequence)
        return;
    begin_call(&carry->record, call);
    record__add(&carry->record, TAG_EXIT, exit, exit->header.size);
    struct buffer *kept = &process_for(carry, call->process->pid)->setup_calls;
    if (kept->size > MAX_SETUP_BYTES)
        drop_older_half(kept);
    buffer__add(kept, carry->record.bytes, carry->record.size);
}

static void process_end(struct observer *observer, const struct process *process)
{
    free_process(table__remove(&((struct carry *)observer)->processes, process->pid, 0));
}

static void release(struct observer *observer)
{
    (void)observer;
}

struct carry *carry__new(void)
{
    static const struct observer_ops ops = {
        .leave = leave, .process_end = process_end, .free = release, .sees_hidden = true};
    struct carry *carry = xcalloc(1, sizeof(*carry));
    carry->observer.ops = &ops;
    vec_push(&carry->audience.observers, &carry->observer);
    carry->trace = trace__new(&carry->audience);
    return carry;
}

/* What was never probed, or was turned off by ctl or --budget, is as true of every later part. */
static struct buffer *keeper_of_note(struct carry *carry, const char *kind)
{
    if (!strcmp(kind, "skipped") || !strcmp(kind, "budget"))
        return carry->notes.size < MAX_NOTE_BYTES ? &carry->notes : NULL;
    if (strcmp(kind, "control") != 0)
        return NULL;
    if (carry->requests.size > MAX_NOTE_BYTES)
        drop_older_half(&carry->requests);
    return &carry->requests;
}

static struct buffer *keeper_of(struct carry *carry, const struct gt_header *record)
{
    switch (record->kind) {
    case RECORD_START:
        return &carry->start;
    case RECORD_LIBRARY:
    case RECORD_PROBE:
        return &carry->definitions;
    case RECORD_SYMBOL:
        return &process_for(carry, record->pid)->symbols;
    case RECORD_NOTE:
        return keeper_of_note(carry, record__text(record, TAG_KIND));
    default:
        return NULL;
    }
}

void carry__take(struct carry *carry, const struct gt_header *record)
{
    carry->current = record;
    struct buffer *keeper = keeper_of(carry, record);
    if (keeper)
        buffer__add(keeper, record, record->size);
    if (record__tells_time(record) && record->time_ns > carry->now_ns)
        carry->now_ns = record->time_ns;
    /* The outputs read the same stream, and report what is wrong with it. */
    struct error unused;
    trace__take(carry->trace, record, &unused);
}

static void give(struct carry *carry, struct record_sink sink)
{
    sink.take(sink.context, (const void *)carry->record.bytes);
}

void carry__cut(struct carry *carry, struct record_sink sink)
{
    record__begin(&carry->record, RECORD_CUT, carry->now_ns, 0);
    give(carry, sink);
}

static void give_process(struct carry *carry, const struct process *process,
                         struct record_sink sink)
{
    struct gt_task task = {
        .header = {sizeof(task), GT_RECORD_TASK, .time_ns = carry->now_ns, .pid = process->pid},
        .event = GT_TASK_FIRST_CALL};
    memcpy(task.name, process->name, sizeof(task.name));
    sink.take(sink.context, &task.header);
    record__begin(&carry->record, RECORD_PROCESS, carry->now_ns, process->pid);
    record__add_number(&carry->record, TAG_RANK, (uint64_t)process->rank);
    record__add_text(&carry->record, TAG_COMMAND, process->command ? process->command : "");
    give(carry, sink);
    const struct carried_process *carried = table__get(&carry->processes, process->pid, 0);
    if (carried) {
        give_all(&carried->symbols, sink);
        give_all(&carried->setup_calls, sink);
    }
}

static int by_entry(const void *left, const void *right)
{
    const struct gt_entry *a = nesting__entry(*(const struct call *const *)left);
    const struct gt_entry *b = nesting__entry(*(const struct call *const *)right);
    int order = COMPARE(a->header.time_ns, b->header.time_ns);
    return order ? order : COMPARE(a->sequence, b->sequence);
}

static void give_open_calls(struct carry *carry, const struct nesting *nesting,
                            struct record_sink sink)
{
    call_list calls = {0};
    table_each (slot, &nesting->open)
        vec_push(&calls, slot->value);
    vec_sort(&calls, by_entry);
    vec_each (call, &calls) {
        if ((*call)->stack)
            sink.take(sink.context, (*call)->stack);
        begin_call(&carry->record, *call);
        record__add_number(&carry->record, TAG_DURATION_NS, (*call)->nested_ns);
        record__add(&carry->record, TAG_NESTED_COUNTERS, (*call)->nested_counters,
                    sizeof((*call)->nested_counters));
        give(carry, sink);
    }
    vec_free(&calls);
}

void carry__begin_part(struct carry *carry, uint64_t part, struct record_sink sink)
{
    carry->record.size = 0;
    buffer__add(&carry->record, carry->start.bytes, carry->start.size);
    record__add_number(&carry->record, TAG_PART, part);
    give(carry, sink);
    if (part == 1)
        return;
    const struct nesting *nesting = trace__nesting(carry->trace);
    give_all(&carry->definitions, sink);
    give_all(&carry->notes, sink);
    give_all(&carry->requests, sink);
    table_each (slot, &nesting->processes)
        give_process(carry, slot->value, sink);
    give_open_calls(carry, nesting, sink);
    record__begin(&carry->record, RECORD_RESUME, carry->now_ns, 0);
    record__add_number(&carry->record, TAG_LOST_CALLS, carry->audience.totals.lost_calls);
    give(carry, sink);
}

void carry__free(struct carry *carry)
{
    if (!carry)
        return;
    audience__free(&carry->audience);
    trace__free(carry->trace);
    table__free(&carry->processes, free_process);
    buffer__free(&carry->start);
    buffer__free(&carry->definitions);
    buffer__free(&carry->notes);
    buffer__free(&carry->requests);
    buffer__free(&carry->record);
    free(carry);
}
