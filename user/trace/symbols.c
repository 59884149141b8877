#include "trace/symbols.h"

#define MAX_SYMBOLS (1U << 18)
#define MAX_FRAMES 32
#define MAX_RECORD_BYTES 65536

/* Outputs may still point into a symbol whose address has been named again. */
struct stored_symbol {
    struct stored_symbol *replaced;
    struct gt_header *record;
    struct symbol *symbol;
};

const struct symbol *process__symbol(const struct process *process, uint64_t address)
{
    const struct stored_symbol *stored = table__get(&process->symbols, address, 0);
    return stored ? stored->symbol : NULL;
}

const struct code_frame *call__site(const struct call *call)
{
    const struct symbol *symbol = process__symbol(call->process, call->return_address);
    return symbol && symbol->frame_count ? &symbol->frames[0] : NULL;
}

bool call__callers(const struct call *call, struct callers *callers)
{
    *callers =
        (struct callers){call->process, &call->return_address, 1, 0, "the call site only", true};
    if (!call->stack)
        return (call->failed || api_function__has_role(call->probe->function, API_ROLE_ALLOC)) &&
               call__site(call);
    size_t size;
    callers->addresses = record__field(call->stack, TAG_ADDRESS, 0, &size);
    callers->count = size / sizeof(*callers->addresses);
    callers->shortfall = record__nth_text(call->stack, TAG_TEXT, 0);
    callers->is_site_only = false;
    return true;
}

const struct code_frame *callers__next(struct callers *callers)
{
    static const struct code_frame unknown = {"?", "", 0, ""};
    if (!callers->count)
        return NULL;
    const struct symbol *symbol = process__symbol(callers->process, *callers->addresses);
    size_t frames = symbol ? symbol->frame_count : 0, index = callers->inlined++;
    if (callers->inlined >= frames) {
        callers->inlined = 0;
        callers->addresses++;
        callers->count--;
    }
    return index < frames ? &symbol->frames[index] : &unknown;
}

void code_frame__describe(const struct code_frame *frame, struct buffer *out)
{
    const char *slash = strrchr(frame->file, '/');
    buffer__text(out, *frame->function ? frame->function : "?");
    if (*frame->file)
        buffer__printf(out, " (%s:%u)", slash ? slash + 1 : frame->file, frame->line);
}

/* "LINE\0FUNCTION\0FILE\0" */
static bool parse_frame(struct code_frame *frame, const char *field, size_t size)
{
    const char *parts[3], *end = field + size;
    for (size_t i = 0; i < ARRAY_SIZE(parts); i++) {
        parts[i] = field;
        field = memchr(field, '\0', (size_t)(end - field));
        if (!field)
            return false;
        field++;
    }
    *frame = (struct code_frame){parts[1], parts[2], (unsigned)strtoul(parts[0], NULL, 10), ""};
    return true;
}

static const char *stub_in(const char *name, const struct code_frame *frames, size_t count)
{
    if (strstr(name, STUB_MARK))
        return name;
    for (size_t i = 0; i < count; i++)
        if (strstr(frames[i].function, STUB_MARK))
            return frames[i].function;
    return NULL;
}

void process__add_symbol(struct process *process, const struct gt_header *record)
{
    if (process->symbols.count >= MAX_SYMBOLS || record->size > MAX_RECORD_BYTES)
        return;
    struct stored_symbol *stored = xmalloc(sizeof(*stored));
    record = stored->record = xmemdup(record, record->size);
    struct code_frame frames[MAX_FRAMES];
    size_t count = 0, size;
    for (const char *field; count < MAX_FRAMES &&
                            (field = record__field(record, TAG_FRAME, count, &size)) &&
                            parse_frame(&frames[count], field, size);)
        frames[count++].module = record__text(record, TAG_FILE);
    stored->symbol = xmalloc(sizeof(struct symbol) + count * sizeof(*frames));
    const char *name = record__text(record, TAG_SYMBOL);
    *stored->symbol =
        (struct symbol){name, record__text(record, TAG_FILE), stub_in(name, frames, count), count};
    memcpy(stored->symbol->frames, frames, count * sizeof(*frames));
    stored->replaced =
        table__put(&process->symbols, record__number(record, TAG_ADDRESS, 0), 0, stored);
}

static void free_stored(void *newest)
{
    for (struct stored_symbol *stored = newest, *older; stored; stored = older) {
        older = stored->replaced;
        free(stored->record);
        free(stored->symbol);
        free(stored);
    }
}

void process__free_symbols(struct process *process)
{
    table__free(&process->symbols, free_stored);
}
