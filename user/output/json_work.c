#include "output/json_work.h"

#include "base/escape.h"
#include "trace/work.h"

static void add_number(struct buffer *out, const char *prefix, uint64_t number)
{
    buffer__text(out, prefix);
    buffer__unsigned(out, number);
}

static void add_string(struct buffer *out, const char *prefix, const char *text)
{
    buffer__text(out, prefix);
    escape__json(out, text, strlen(text));
}

static void add_extent(struct buffer *out, const char *prefix, const uint64_t extent[3])
{
    buffer__text(out, prefix);
    for (int i = 0; i < 3; i++)
        add_number(out, i ? "," : "[", extent[i]);
    buffer__char(out, ']');
}

static int ascending(const void *a, const void *b)
{
    return COMPARE(*(const uint64_t *)a, *(const uint64_t *)b);
}

/* A list that ran twice has its calls' ids once. */
static void add_ids(struct buffer *out, const char *prefix, const struct operation_list *list)
{
    VEC(uint64_t) ids = {0};
    vec_each (each, &list->held)
        vec_push(&ids, (*each)->id);
    vec_sort(&ids, ascending);
    buffer__text(out, prefix);
    buffer__char(out, '[');
    for (size_t i = 0; i < ids.count; i++)
        if (!i || ids.items[i] != ids.items[i - 1])
            add_number(out, i ? "," : "", ids.items[i]);
    buffer__char(out, ']');
    vec_free(&ids);
}

static void add_memory(struct buffer *out, const struct work *work)
{
    enum memory_kind kind = work->destination.kind;
    if (work->kind == WORK_COPY)
        add_string(out, ",\"from\":", memory_kind__name(work->source.kind));
    if (work->kind == WORK_COPY || work->kind == WORK_FILL)
        add_string(out, ",\"to\":", memory_kind__name(kind));
    if (work->kind == WORK_ALLOC || work->changes.count)
        add_string(out, ",\"memory\":", memory_kind__name(kind));
    if (work->changes.count)
        add_number(out, ",\"live_bytes\":", work->live_bytes[kind]);
}

void json_work__add(struct buffer *out, const struct call *call)
{
    const struct work *work = call->work;
    if (!work || work->kind == WORK_NONE)
        return;
    if (work->kernel)
        add_string(out, ",\"kernel\":", work->kernel->name);
    if (work->has_grid)
        add_extent(out, work->is_grid_in_items ? ",\"items\":" : ",\"grid\":", work->grid);
    if (work->has_block)
        add_extent(out, ",\"block\":", work->block);
    if (work->has_queue) {
        buffer__text(out, ",\"queue\":\"");
        buffer__hex(out, work->queue);
        buffer__char(out, '"');
    }
    if (work->has_bytes)
        add_number(out, ",\"bytes\":", work->bytes);
    add_memory(out, work);
    if (work->has_flops && work->has_effect)
        add_number(out, ",\"flops\":", work->flops);
    if (work->kind != WORK_MARKER)
        buffer__text(out, work->is_counted ? ",\"counted\":true" : ",\"counted\":false");
    if (work->operation && work->operation->is_recorded)
        buffer__text(out, ",\"recorded\":true");
    if (work->kind == WORK_SUBMIT && work->has_effect && !work->is_inner)
        add_ids(out, ",\"ran\":", &work->submitted);
    if (work->is_wait)
        add_ids(out, ",\"waited_on\":", &work->waited);
    if (work->waited.forgotten)
        add_number(out, ",\"waited_on_earlier\":", work->waited.forgotten);
    if (work->waited.is_partial || work->submitted.is_partial)
        buffer__text(out, ",\"partial\":true");
}
