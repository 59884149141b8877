#include "output/work_text.h"

#include "base/escape.h"
#include "base/units.h"
#include "trace/value.h"

#define MAX_GROUPS 6
#define MAX_NAME_BYTES 100

void work_text__add_extent(struct buffer *out, const uint64_t extent[3])
{
    int count = extent[2] != 1 ? 3 : extent[1] != 1 ? 2 : 1;
    for (int i = 0; i < count; i++) {
        buffer__text(out, i ? "x" : "");
        buffer__unsigned(out, extent[i]);
    }
}

void work_text__add_place(struct buffer *out, const struct place *place)
{
    if (place->kind == MEMORY_UNKNOWN && !place->block) {
        if (place->is_known)
            buffer__hex(out, place->address);
        else
            buffer__char(out, '?');
        return;
    }
    buffer__text(out, memory_kind__name(place->kind));
    if (place->block) {
        buffer__char(out, '#');
        buffer__unsigned(out, place->block);
    }
    if (place->offset) {
        buffer__char(out, '+');
        buffer__hex(out, place->offset);
    }
}

struct group {
    const char *name;
    uint64_t count, bytes;
    bool has_bytes;
};

/* Equal for operations that are listed together. NULL for one that its parts speak for. */
static const char *name_of(const struct operation *operation, bool has_only_wholes)
{
    switch (operation->kind) {
    case WORK_LAUNCH:
        return operation->kernel->name;
    case WORK_COPY:
        return "copy";
    case WORK_FILL:
        return "fill";
    default:
        return operation->has_parts && !has_only_wholes ? NULL : operation->probe->name;
    }
}

static void add_group(struct buffer *out, const struct group *group)
{
    size_t length = strnlen(group->name, MAX_NAME_BYTES);
    while (length && (group->name[length] & 0xc0) == 0x80)
        length--;
    escape__terminal(out, group->name, length);
    buffer__text(out, group->name[length] ? "..." : "");
    if (group->count > 1) {
        buffer__text(out, " x");
        buffer__unsigned(out, group->count);
    }
    if (group->has_bytes)
        buffer__printf(out, group->count > 1 ? " (%s)" : " %s", units__size(group->bytes).text);
}

void work_text__add_operations(struct buffer *out, const struct operation_list *list)
{
    struct group groups[MAX_GROUPS];
    size_t count = 0, start = out->size;
    uint64_t more = 0;
    bool has_only_wholes = true;
    vec_each (each, &list->held)
        has_only_wholes &= (*each)->has_parts;
    vec_each (each, &list->held) {
        const char *name = name_of(*each, has_only_wholes);
        if (!name)
            continue;
        size_t at = 0;
        while (at < count && groups[at].name != name)
            at++;
        if (at == MAX_GROUPS) {
            more++;
            continue;
        }
        if (at == count)
            groups[count++] = (struct group){.name = name, .has_bytes = true};
        groups[at].count++;
        groups[at].bytes += (*each)->bytes;
        groups[at].has_bytes &= (*each)->has_bytes;
    }
    for (size_t i = 0; i < count; i++) {
        buffer__text(out, i ? ", " : "");
        add_group(out, &groups[i]);
    }
    if (more)
        buffer__printf(out, ", %s more", units__grouped(more).text);
    if (list->forgotten)
        buffer__printf(out, "%s%s earlier", out->size > start ? ", " : "",
                       units__grouped(list->forgotten).text);
    if (list->is_partial)
        buffer__text(out, out->size > start ? ", and perhaps more" : "work that was not seen");
}

void work_text__add_wait(struct buffer *out, const char *prefix, const struct call *call)
{
    if (!call->work || !call->work->is_wait)
        return;
    struct operation_list found = {0};
    if (call->end == CALL_OPEN)
        work__find_awaited(call, &found);
    const struct operation_list *list = call->end == CALL_OPEN ? &found : &call->work->waited;
    if (list->held.count || list->forgotten || list->is_partial) {
        buffer__text(out, prefix);
        buffer__text(out, call->end == CALL_OPEN || call->end == CALL_IN_FLIGHT ? "waiting on: "
                                                                                : "waited on: ");
        work_text__add_operations(out, list);
    }
    operation_list__free(&found);
}

void work_text__add_sizes(struct buffer *out, const struct call *call)
{
    uint64_t all = call->work->dimensions;
    for (uint64_t rest = all; rest; rest &= rest - 1) {
        int param = __builtin_ctzll(rest);
        struct value size = call__argument(call, param);
        buffer__printf(out, "%s%s=", rest == all ? "" : ", ",
                       call->probe->function->params[param].name);
        if (size.form == VALUE_SCALAR)
            value__spell(&size, out);
        else
            buffer__char(out, '?');
    }
}
