#include "output/call_text.h"

#include "base/escape.h"
#include "base/units.h"
#include "output/work_text.h"
#include "trace/slots.h"

#define MAX_ELEMENTS 8
#define MAX_TEXT_BYTES 160
/* Past this many in a process, new ones are shown by address, so that memory stays bounded. */
#define MAX_HANDLES 65536

struct process_handles {
    struct table numbers; /* by label and address */
    struct table counts;  /* by label */
};

struct speller {
    struct buffer *out;
    struct handle_names *names; /* NULL: addresses */
    const struct process *process;
};

static void free_handles(void *each)
{
    struct process_handles *handles = each;
    if (!handles)
        return;
    table__free(&handles->numbers, NULL);
    table__free(&handles->counts, NULL);
    free(handles);
}

void handle_names__forget(struct handle_names *names, const struct process *process)
{
    free_handles(table__remove(&names->processes, (uintptr_t)process, 0));
}

void handle_names__free(struct handle_names *names)
{
    table__free(&names->processes, free_handles);
}

/* 0 if it has none. */
static uintptr_t number_handle(const struct speller *speller, const char *label, uint64_t address)
{
    struct table *processes = &speller->names->processes;
    struct process_handles *handles = table__get(processes, (uintptr_t)speller->process, 0);
    if (!handles) {
        handles = xcalloc(1, sizeof(*handles));
        table__put(processes, (uintptr_t)speller->process, 0, handles);
    }
    uint64_t kind = hash_text(label);
    uintptr_t number = (uintptr_t)table__get(&handles->numbers, kind, address);
    if (number || handles->numbers.count == MAX_HANDLES)
        return number;
    number = (uintptr_t)table__get(&handles->counts, kind, 0) + 1;
    table__put(&handles->counts, kind, 0, (void *)number);
    table__put(&handles->numbers, kind, address, (void *)number);
    return number;
}

/* "queue#1". False if it has no number. */
static bool add_handle(const struct speller *speller, const char *label, uint64_t address)
{
    uintptr_t number = speller->names ? number_handle(speller, label, address) : 0;
    if (number) {
        buffer__text(speller->out, label);
        buffer__char(speller->out, '#');
        buffer__unsigned(speller->out, number);
    }
    return number;
}

static void add_scalar(const struct speller *speller, const struct value *value)
{
    const struct api_type *type = value->type;
    bool is_pointer = value__is_pointer(value);
    uint64_t address = is_pointer ? (uint64_t)value__integer(value) : 0;
    if (address && type->kind == API_HANDLE && type->label &&
        add_handle(speller, type->label, address))
        return;
    if (is_pointer && !address) {
        buffer__text(speller->out, value->call->probe->function->is_raw ? "0" : "NULL");
    } else if (type->kind == API_CHAR) {
        buffer__char(speller->out, '\'');
        escape__terminal(speller->out, value->bytes, 1);
        buffer__char(speller->out, '\'');
    } else {
        value__spell(value, speller->out);
    }
}

static void add_name(struct buffer *out, size_t index, const char *name)
{
    buffer__text(out, index ? ", " : "");
    buffer__text(out, name);
    buffer__char(out, '=');
}

void call_text__add_quoted(struct buffer *out, const struct value *text)
{
    escape__quoted(out, text->bytes, text->count < MAX_TEXT_BYTES ? text->count : MAX_TEXT_BYTES);
    buffer__text(out, text->is_cut || text->count > MAX_TEXT_BYTES ? "..." : "");
}

static void add_value(const struct speller *speller, const struct value *value)
{
    struct buffer *out = speller->out;
    switch (value->form) {
    case VALUE_UNKNOWN:
        buffer__char(out, '?');
        break;
    case VALUE_NULL:
        buffer__text(out, "NULL");
        break;
    case VALUE_SCALAR:
        add_scalar(speller, value);
        break;
    case VALUE_TEXT:
        call_text__add_quoted(out, value);
        break;
    case VALUE_ARRAY:
        buffer__char(out, '[');
        for (size_t i = 0; i < value->count && i < MAX_ELEMENTS; i++) {
            struct value element = value__element(value, i);
            buffer__text(out, i ? ", " : "");
            add_value(speller, &element);
        }
        buffer__text(out, value->is_cut || value->count > MAX_ELEMENTS ? ", ...]" : "]");
        break;
    case VALUE_STRUCT:
        buffer__char(out, '{');
        for (size_t i = 0; i < value->type->field_count; i++) {
            struct value field = value__field(value, i);
            add_name(out, i, value->type->fields[i].name);
            add_value(speller, &field);
        }
        buffer__char(out, '}');
        break;
    }
}

/* Rounding would make different sizes look the same. */
static bool add_round_size(struct buffer *out, uint64_t bytes)
{
    struct short_text size = units__size(bytes);
    uint64_t read_back;
    bool is_round = units__parse_size(size.text, &read_back) && read_back == bytes;
    buffer__text(out, is_round ? size.text : "");
    return is_round;
}

static void add_argument(const struct speller *speller, const struct call *call, size_t index)
{
    const struct api_param *param = &call->probe->function->params[index];
    struct value value = call__argument(call, (int)index);
    if (param->is_byte_count && value.form == VALUE_SCALAR && value.type->kind == API_INT &&
        value__integer(&value) > 0 &&
        add_round_size(speller->out, (uint64_t)value__integer(&value)))
        return;
    /* What a failed call left in its outputs is no handle, and must not use up a number. */
    struct speller own = *speller;
    if (call->failed && param->direction == API_OUT)
        own.names = NULL;
    add_value(&own, &value);
}

void call_text__add_failure(struct buffer *out, const struct call *call)
{
    const struct api_function *function = call->probe->function;
    struct value status = call__status(call);
    if (status.form != VALUE_SCALAR) {
        buffer__text(out, "NULL");
        return;
    }
    bool has_name = status.type->kind != API_FLOAT &&
                    api_type__constant_name(status.type, value__integer(&status));
    if (!has_name && function->status.source == API_STATUS_IN_PARAM)
        add_name(out, 0, function->params[function->status.param].name);
    add_scalar(&(struct speller){.out = out}, &status);
}

static void add_result(const struct speller *speller, const struct call *call)
{
    const struct api_status *status = &call->probe->function->status;
    struct value result = call__result(call);
    bool is_status = status->source == API_STATUS_RETURNED && result.form == VALUE_SCALAR;
    /* Plain success goes without saying; "not ready" does not. */
    bool is_plain =
        is_status && status->success_count && value__integer(&result) == status->successes[0];
    if (result.type->kind != API_VOID && !is_plain) {
        buffer__text(speller->out, " = ");
        add_value(speller, &result);
    }
    if (call->failed && !is_status) {
        buffer__text(speller->out, " (failed");
        if (call__status(call).form == VALUE_SCALAR) {
            buffer__text(speller->out, ": ");
            call_text__add_failure(speller->out, call);
        }
        buffer__char(speller->out, ')');
    }
}

static void add_queue(const struct speller *speller, const struct call *call)
{
    const struct work *work = call->work;
    const struct api_reference *slot = call__slot_reference(call, API_SLOT_QUEUE);
    const char *label = slot && slot->type->label ? slot->type->label : "stream";
    if (call__has_slot(call, API_SLOT_NULL_QUEUE) && work->queue <= API_THREAD_QUEUE) {
        buffer__text(speller->out,
                     work->queue == API_THREAD_QUEUE ? "per-thread stream" : "default stream");
        return;
    }
    if (!add_handle(speller, label, work->queue))
        buffer__hex(speller->out, work->queue);
}

static void add_launch(struct buffer *out, const struct work *work)
{
    escape__name(out, work->kernel->name);
    if (work->has_grid) {
        buffer__text(out, work->is_grid_in_items ? ", items=" : ", grid=");
        work_text__add_extent(out, work->grid);
    }
    if (work->has_block) {
        buffer__text(out, ", block=");
        work_text__add_extent(out, work->block);
    }
}

static void add_transfer(struct buffer *out, const struct work *work)
{
    if (work->kind == WORK_COPY) {
        work_text__add_place(out, &work->source);
        buffer__text(out, " → ");
    }
    work_text__add_place(out, &work->destination);
    buffer__text(out, ", ");
    if (!add_round_size(out, work->bytes))
        buffer__printf(out, "%s B", units__plain(work->bytes).text);
}

/* A launch or copy in short. One that failed keeps all its arguments, for the cause is in them. */
static bool add_work(const struct speller *speller, const struct call *call)
{
    const struct work *work = call->work;
    if (!work || call->failed || (call__has_slot(call, API_SLOT_QUEUE) && !work->has_queue))
        return false;
    if (work->kind == WORK_LAUNCH && call__has_slot(call, API_SLOT_KERNEL))
        add_launch(speller->out, work);
    else if ((work->kind == WORK_COPY || work->kind == WORK_FILL) && work->has_bytes)
        add_transfer(speller->out, work);
    else
        return false;
    if (work->has_queue) {
        buffer__text(speller->out, ", ");
        add_queue(speller, call);
    }
    return true;
}

/* A solver's numbers say what it does. Its pointers only keep equal calls from folding. */
static uint64_t telling_params(const struct call *call)
{
    const struct api_function *function = call->probe->function;
    if (!call->work || !call->work->dimensions || call->failed)
        return UINT64_MAX;
    uint64_t params = 0;
    for (size_t i = 0; i < function->param_count; i++) {
        struct value value = call__argument(call, (int)i);
        bool is_status =
            function->status.source == API_STATUS_IN_PARAM && function->status.param == (int)i;
        if (value.form != VALUE_UNKNOWN && value.form != VALUE_NULL && !is_status &&
            !value__is_pointer(&value))
            params |= UINT64_C(1) << i;
    }
    return params | call->work->dimensions;
}

static void add_arguments(const struct speller *speller, const struct call *call)
{
    const struct api_function *function = call->probe->function;
    const struct work *work = call->work;
    if (work && work->kind == WORK_WAIT && work->has_queue && function->param_count == 1) {
        add_queue(speller, call);
        return;
    }
    uint64_t params = telling_params(call);
    for (size_t i = 0, shown = 0; i < function->param_count; i++) {
        if (!(params >> i & 1))
            continue;
        if (function->is_raw)
            buffer__text(speller->out, i ? ", " : "");
        else
            add_name(speller->out, shown++, function->params[i].name);
        add_argument(speller, call, i);
    }
    buffer__text(speller->out, function->has_more_params ? ", ..." : "");
}

static void add_meaning(struct buffer *out, const struct call *call)
{
    const struct work *work = call->work;
    if (call->failed && work->kernel) {
        buffer__text(out, "  kernel: ");
        escape__name(out, work->kernel->name);
    }
    if (work->changes.count && work->destination.block &&
        (work->kind == WORK_ALLOC || work->kind == WORK_FREE)) {
        buffer__text(out, work->kind == WORK_ALLOC ? "  → " : "  frees ");
        work_text__add_place(out, &work->destination);
    }
    if (work->operation && work->operation->is_recorded)
        buffer__text(out, "  recorded");
    if (work->submitted.held.count || work->submitted.is_partial) {
        buffer__text(out, "  runs: ");
        work_text__add_operations(out, &work->submitted);
    }
    work_text__add_wait(out, "  ", call);
}

void call_text__add(struct buffer *out, const struct call *call, struct handle_names *names)
{
    struct speller speller = {out, names, call->process};
    escape__name(out, call->probe->name);
    buffer__char(out, '(');
    if (!add_work(&speller, call))
        add_arguments(&speller, call);
    buffer__char(out, ')');
    if (call->end == CALL_RETURNED)
        add_result(&speller, call);
    if (call->work)
        add_meaning(out, call);
}
