#include "capture/namer.h"

#include <inttypes.h>

#include "base/units.h"
#include "symbols/demangle.h"
#include "symbols/symbolizer.h"

#define MAX_NAMED_PER_PROCESS (1U << 17)
#define MAX_OPEN_SITES 65536
#define MAX_INLINED 16
#define MAX_TEXT_BYTES 1024
/* Code from a JIT is in no snapshot, however often one is taken. */
#define REFRESH_NS (100 * NS_PER_MS)

/* Source lines take DWARF, which is slow to load, so they are looked up only where they are shown.
 */
enum naming {
    NOT_IN_A_FILE = 1,
    NAMED,
    NAMED_WITH_LINES,
};

struct named_process {
    pid_t pid;
    struct address_space space;
    struct table named; /* an enum naming, by address */
    uint64_t refreshed_ns;
};

struct open_site {
    uint64_t return_address;
    const struct probe_facts *facts;
    struct open_site *next_spare;
};

struct registers registers__from(const struct gt_registers *captured)
{
    struct registers registers = {.pc = captured->pc};
#ifdef __x86_64__
    registers__set(&registers, X86_STACK_POINTER, captured->stack_pointer);
    registers__set(&registers, X86_FRAME_POINTER, captured->frame_pointer);
#else
    registers__set(&registers, ARM64_STACK_POINTER, captured->stack_pointer);
    registers__set(&registers, ARM64_FRAME_POINTER, captured->frame_pointer);
    registers__set(&registers, ARM64_LINK_REGISTER, captured->link);
#endif
    return registers;
}

static struct named_process *process_for(struct namer *namer, pid_t pid)
{
    struct named_process *process = table__get(&namer->processes, (uint64_t)pid, 0);
    if (!process) {
        process = xcalloc(1, sizeof(*process));
        process->pid = pid;
        table__put(&namer->processes, (uint64_t)pid, 0, process);
    }
    return process;
}

static void free_process(void *each)
{
    struct named_process *process = each;
    if (!process)
        return;
    address_space__free(&process->space);
    table__free(&process->named, NULL);
    free(process);
}

/* Makes the process's space one that has `address`, if there is any such. */
static bool find_space(struct namer *namer, struct named_process *process, uint64_t time_ns,
                       uint64_t address, bool is_code)
{
    if (spaces__find(namer->spaces, process->pid, time_ns, address, &process->space))
        return true;
    uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);
    if (!is_code || now_ns - process->refreshed_ns < REFRESH_NS)
        return false;
    process->refreshed_ns = now_ns;
    spaces__snapshot(namer->spaces, process->pid);
    return spaces__find(namer->spaces, process->pid, time_ns, address, &process->space);
}

static void add_frame(struct buffer *record, struct source_frame frame, const struct image *image,
                      uint64_t linked)
{
    struct buffer field = {0};
    buffer__printf(&field, "%u%c", frame.line, 0);
    if (frame.function)
        buffer__printf(&field, "%.*s%c", MAX_TEXT_BYTES, frame.function, 0);
    else
        buffer__printf(&field, "%s+0x%" PRIx64 "%c", base_name(image->path), linked, 0);
    buffer__printf(&field, "%.*s%c", MAX_TEXT_BYTES, frame.file ? frame.file : "", 0);
    record__add(record, TAG_FRAME, field.bytes, field.size);
    buffer__free(&field);
}

static void describe(struct buffer *record, struct image *image, uint64_t linked,
                     enum naming naming)
{
    const struct elf_symbol *symbol = symbolizer__symbol(image, linked);
    record__add_text(record, TAG_FILE, base_name(image->path));
    if (symbol && strlen(symbol->name) <= (size_t)8 * MAX_TEXT_BYTES)
        record__add_text(record, TAG_SYMBOL, symbol->name);
    if (naming == NAMED) {
        char *function = symbol ? demangle(symbol->name, false) : NULL;
        add_frame(record, (struct source_frame){.function = function}, image, linked);
        free(function);
        return;
    }
    const struct source_frame *frames;
    size_t count = symbolizer__frames(image, linked, &frames);
    for (size_t i = 0; i < count; i++)
        if (i + 1 < MAX_INLINED || i + 1 == count)
            add_frame(record, frames[i], image, linked);
}

struct address {
    uint64_t value;
    bool is_return; /* so the call is the byte before it */
    bool is_code;
};

static bool is_named(const struct named_process *process, uint64_t address, enum naming wanted)
{
    enum naming known = (enum naming)(uintptr_t)table__get(&process->named, address, 0);
    return known == NOT_IN_A_FILE || known >= wanted;
}

/* Returns whether the address is in a file. */
static bool name(struct namer *namer, const struct gt_header *cause, struct address address,
                 enum naming wanted)
{
    struct named_process *process = process_for(namer, (pid_t)cause->pid);
    if (is_named(process, address.value, wanted) || process->named.count >= MAX_NAMED_PER_PROCESS)
        return table__get(&process->named, address.value, 0) != (void *)NOT_IN_A_FILE;
    uint64_t at = address.value - address.is_return, linked;
    struct image *image = address_space__image_at(&process->space, at, &linked);
    if (!image && find_space(namer, process, cause->time_ns, at, address.is_code))
        image = address_space__image_at(&process->space, at, &linked);
    table__put(&process->named, address.value, 0,
               (void *)(uintptr_t)(image ? wanted : NOT_IN_A_FILE));
    if (!image)
        return false;
    record__begin(&namer->record, RECORD_SYMBOL, cause->time_ns, cause->pid);
    record__add_number(&namer->record, TAG_ADDRESS, address.value);
    describe(&namer->record, image, linked, wanted);
    namer->sink.take(namer->sink.context, (const void *)namer->record.bytes);
    return true;
}

static void name_site(struct namer *namer, const struct gt_header *cause, uint64_t return_address,
                      enum naming wanted)
{
    name(namer, cause, (struct address){return_address, true, true}, wanted);
}

enum unwind_end namer__unwind(struct namer *namer, pid_t pid, uint64_t time_ns,
                              struct unwind_request *request, struct stack_frame *frames,
                              size_t *count)
{
    struct named_process *process = process_for(namer, pid);
    request->space = &process->space;
    enum unwind_end end = unwind(request, frames, MAX_STACK_FRAMES, count);
    /* The first snapshot found may be from before all of the libraries were loaded. */
    for (int tries = 0; tries < 3 && end == UNWIND_UNKNOWN_CODE &&
                        find_space(namer, process, time_ns, frames[*count - 1].pc, true);
         tries++)
        end = unwind(request, frames, MAX_STACK_FRAMES, count);
    return end;
}

void namer__send_stack(struct namer *namer, const struct gt_header *entry, uint64_t sequence,
                       const struct stack_frame *callers, size_t count, enum unwind_end end)
{
    uint64_t addresses[MAX_STACK_FRAMES];
    bool is_guessed = false;
    for (size_t i = 0; i < count; i++) {
        addresses[i] = callers[i].pc + !callers[i].is_return_address;
        is_guessed |= callers[i].is_inferred || callers[i].follows_gap;
        name_site(namer, entry, addresses[i], NAMED_WITH_LINES);
    }
    record__begin(&namer->record, RECORD_STACK, entry->time_ns, entry->pid);
    ((struct gt_header *)namer->record.bytes)->tid = entry->tid;
    record__add_number(&namer->record, TAG_SEQUENCE, sequence);
    record__add(&namer->record, TAG_ADDRESS, addresses, count * sizeof(*addresses));
    if (end != UNWIND_COMPLETE || is_guessed)
        record__add_text(&namer->record, TAG_TEXT,
                         is_guessed ? "some frames are inferred" : unwind_end__text(end));
    namer->sink.take(namer->sink.context, (const void *)namer->record.bytes);
}

size_t replaced_returns__from(struct replaced_return *replaced,
                              const struct gt_replaced_return *captured)
{
    size_t count = 0;
    /* Of a chain of tail calls, only the outermost is sure to know the true return address. */
    for (size_t i = 0; i < GT_MAX_REPLACED_RETURNS && captured[i].stack_pointer; i++) {
        count -= i && captured[i - 1].stack_pointer == captured[i].stack_pointer;
        replaced[count++] =
            (struct replaced_return){captured[i].stack_pointer, captured[i].return_address};
    }
    return count;
}

static void take_stack(struct namer *namer, const struct gt_raw_stack *stack)
{
    struct replaced_return replaced[GT_MAX_REPLACED_RETURNS];
    struct unwind_request request = {
        .registers = registers__from(&stack->registers),
        .memory = {stack->registers.stack_pointer, stack + 1, stack->stack_bytes, NULL, NULL},
        .is_at_entry = !(stack->header.flags & GT_STACK_INLINE),
        .replaced = replaced,
        .replaced_count = replaced_returns__from(replaced, stack->replaced),
    };
    struct stack_frame frames[MAX_STACK_FRAMES];
    size_t count;
    enum unwind_end end = namer__unwind(namer, (pid_t)stack->header.pid, stack->header.time_ns,
                                        &request, frames, &count);
    size_t own = request.is_at_entry;
    namer__send_stack(namer, &stack->header, stack->sequence, frames + own, count - own, end);
}

static void await_failure(struct namer *namer, const struct gt_entry *entry,
                          const struct probe_facts *facts)
{
    /* Calls that never return leave theirs behind. */
    if (namer->may_fail.count >= MAX_OPEN_SITES)
        table__free(&namer->may_fail, free);
    struct open_site *site = namer->spare ? namer->spare : xcalloc(1, sizeof(*site));
    namer->spare = site->next_spare;
    *site = (struct open_site){entry->return_address, facts, NULL};
    table__put(&namer->may_fail, entry->sequence, 0, site);
}

static void take_entry(struct namer *namer, const struct gt_entry *entry)
{
    const struct probe_facts *facts = probe_registry__facts(namer->registry, entry->probe);
    const struct api_function *function = facts->function;
    const uint64_t *words = (const void *)((const char *)(entry + 1) + namer->slot_bytes);
    bool has_site = !(entry->header.flags & GT_ENTRY_CHAINED);
    /* A kernel that is known only by an opaque handle is launched from a stub that has its name. */
    if (facts->kernel_word != API_NO_WORD &&
        !name(namer, &entry->header, (struct address){words[facts->kernel_word], false, false},
              NAMED) &&
        has_site)
        name_site(namer, &entry->header, entry->return_address, NAMED);
    if (!has_site || facts->is_hidden)
        return;
    if (api_function__has_role(function, API_ROLE_ALLOC))
        name_site(namer, &entry->header, entry->return_address, NAMED_WITH_LINES);
    else if ((function->status.source != API_STATUS_NONE || function->status.null_is_failure) &&
             !(entry->header.flags & GT_ENTRY_NO_EXIT))
        await_failure(namer, entry, facts);
}

/* A quick look that errs toward yes; the trace has the last word. */
static bool may_have_failed(const struct namer *namer, const struct gt_exit *exit,
                            const struct probe_facts *facts)
{
    const struct api_status *status = &facts->function->status;
    uint64_t code = exit->value;
    if (status->source != API_STATUS_RETURNED) {
        const char *at = (const char *)(exit + 1) + namer->slot_bytes;
        const char *end = (const char *)exit + exit->header.size;
        for (unsigned i = 0; i < facts->status_read && at < end; i++)
            at += sizeof(struct gt_read_result) +
                  ((((const struct gt_read_result *)at)->size + 7) & ~7U);
        const struct gt_read_result *read = (const void *)at;
        if (at >= end || !read->size)
            return status->null_is_failure && !exit->value;
        memcpy(&code, read + 1, sizeof(code));
    }
    for (size_t i = 0; i < status->success_count; i++)
        if ((uint32_t)status->successes[i] == (uint32_t)code)
            return false;
    return true;
}

static void take_exit(struct namer *namer, const struct gt_exit *exit)
{
    struct open_site *site = table__remove(&namer->may_fail, exit->sequence, 0);
    if (!site)
        return;
    if (exit->header.kind == GT_RECORD_EXIT && may_have_failed(namer, exit, site->facts))
        name_site(namer, &exit->header, site->return_address, NAMED_WITH_LINES);
    site->next_spare = namer->spare;
    namer->spare = site;
}

static void take_task(struct namer *namer, const struct gt_task *task)
{
    pid_t pid = (pid_t)task->header.pid;
    if (task->event == GT_TASK_FORK)
        spaces__inherit(namer->spaces, pid, (pid_t)task->parent, task->header.time_ns);
    if (task->event == GT_TASK_EXEC || task->event == GT_TASK_PROCESS_EXIT) {
        spaces__forget(namer->spaces, pid, task->header.time_ns);
        free_process(table__remove(&namer->processes, (uint64_t)pid, 0));
    }
}

void namer__take(struct namer *namer, const struct gt_header *record)
{
    switch (record->kind) {
    case GT_RECORD_ENTRY:
        if (!(record->flags & GT_ENTRY_BEFORE_ATTACH))
            take_entry(namer, (const void *)record);
        break;
    case GT_RECORD_EXIT:
    case GT_RECORD_LOST_EXIT:
        take_exit(namer, (const void *)record);
        break;
    case GT_RECORD_TASK:
        take_task(namer, (const void *)record);
        break;
    case GT_RECORD_SAMPLE:
        name(namer, record,
             (struct address){((const struct gt_sample *)record)->address, false, true}, NAMED);
        break;
    case GT_RECORD_RAW_STACK:
        take_stack(namer, (const void *)record);
        return;
    default:
        break;
    }
    namer->sink.take(namer->sink.context, record);
}

void namer__tidy(struct namer *namer)
{
    struct table in_use = {0};
    table_each (slot, &namer->processes)
        vec_each (code, &((struct named_process *)slot->value)->space.code)
            table__put(&in_use, (uintptr_t)code->image, 0, code->image);
    spaces__collect(namer->spaces, &in_use);
    table__free(&in_use, NULL);
}

void namer__free(struct namer *namer)
{
    table__free(&namer->processes, free_process);
    table__free(&namer->may_fail, free);
    for (struct open_site *site; (site = namer->spare);) {
        namer->spare = site->next_spare;
        free(site);
    }
    buffer__free(&namer->record);
}
