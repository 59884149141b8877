#include "output/json_work.h"

#include "output/json_fields.h"
#include "trace/work.h"

static inline void add_extent(struct buffer *out, const char *prefix, const uint64_t extent[3])
{
    buffer__text(out, prefix);
    json__number(out, "[", extent[0]);
    json__number(out, ",", extent[1]);
    json__number(out, ",", extent[2]);
    buffer__char(out, ']');
}

static int by_id(const void *a, const void *b)
{
    return COMPARE((*(struct operation *const *)a)->id, (*(struct operation *const *)b)->id);
}

/* In order. A list that ran twice has its calls' ids once. */
static void add_ids(struct buffer *out, const char *prefix, const struct operation_list *list)
{
    struct operation **operations = list->held.items, **copy = NULL;
    size_t count = list->held.count;
    for (size_t i = 1; i < count && !copy; i++) {
        if (operations[i]->id < operations[i - 1]->id) {
            operations = copy = xmemdup(operations, count * sizeof(*operations));
            qsort(copy, count, sizeof(*copy), by_id);
        }
    }
    buffer__text(out, prefix);
    buffer__char(out, '[');
    for (size_t i = 0; i < count; i++)
        if (!i || operations[i]->id != operations[i - 1]->id)
            json__number(out, i ? "," : "", operations[i]->id);
    buffer__char(out, ']');
    free(copy);
}

static void add_memory(struct buffer *out, const struct work *work)
{
    enum memory_kind kind = work->destination.kind;
    if (work->kind == WORK_COPY)
        json__string(out, ",\"from\":", memory_kind__name(work->source.kind));
    if (work->kind == WORK_COPY || work->kind == WORK_FILL)
        json__string(out, ",\"to\":", memory_kind__name(kind));
    if (work->kind == WORK_ALLOC || work->changes.count)
        json__string(out, ",\"memory\":", memory_kind__name(kind));
    if (work->changes.count)
        json__number(out, ",\"live_bytes\":", work->live_bytes[kind]);
}

void json_work__add(struct buffer *out, const struct call *call)
{
    const struct work *work = call->work;
    if (!work || work->kind == WORK_NONE)
        return;
    if (work->kernel)
        json__string(out, ",\"kernel\":", work->kernel->name);
    if (work->has_grid)
        add_extent(out, work->is_grid_in_items ? ",\"items\":" : ",\"grid\":", work->grid);
    if (work->has_block)
        add_extent(out, ",\"block\":", work->block);
    if (work->has_queue)
        json__hex(out, ",\"queue\":", work->queue);
    if (work->has_bytes)
        json__number(out, ",\"bytes\":", work->bytes);
    add_memory(out, work);
    if (work->has_flops && work->has_effect)
        json__number(out, ",\"flops\":", work->flops);
    if (work->kind != WORK_MARKER)
        buffer__text(out, work->is_counted ? ",\"counted\":true" : ",\"counted\":false");
    if (work->operation && work->operation->is_recorded)
        buffer__text(out, ",\"recorded\":true");
    if (work->kind == WORK_SUBMIT && work->has_effect && !work->is_inner)
        add_ids(out, ",\"ran\":", &work->submitted);
    if (work->is_wait)
        add_ids(out, ",\"waited_on\":", &work->waited);
    if (work->waited.forgotten)
        json__number(out, ",\"waited_on_earlier\":", work->waited.forgotten);
    if (work->waited.is_partial || work->submitted.is_partial)
        buffer__text(out, ",\"partial\":true");
}
