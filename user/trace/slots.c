#include "trace/slots.h"

bool call__slot(const struct call *call, enum api_slot slot, uint64_t *number)
{
    if (!call__has_slot(call, slot))
        return false;
    struct api_reader reader = call__reader(call);
    return api_formula__number(call->probe->function->slots[slot], &reader, number);
}

uint64_t call__slot_or(const struct call *call, enum api_slot slot, uint64_t otherwise)
{
    uint64_t number;
    return call__slot(call, slot, &number) ? number : otherwise;
}

bool call__slot_holds(const struct call *call, enum api_slot slot, bool if_absent)
{
    if (!call__has_slot(call, slot))
        return if_absent;
    struct api_reader reader = call__reader(call);
    return api_formula__holds(call->probe->function->slots[slot], &reader, false);
}

const struct api_reference *call__slot_reference(const struct call *call, enum api_slot slot)
{
    return call__has_slot(call, slot) ? api_formula__reference(call->probe->function->slots[slot])
                                      : NULL;
}

void call__slot_handles(const struct call *call, enum api_slot slot, struct handle_list *handles)
{
    const struct api_reference *reference = call__slot_reference(call, slot);
    handles->count = 0;
    handles->is_cut = false;
    if (!reference || !reference->is_whole_array) {
        handles->items[0] = call__slot_or(call, slot, 0);
        handles->count = handles->items[0] != 0;
        return;
    }
    struct value array = call__reference(call, reference);
    if (array.form != VALUE_ARRAY || !api_type__is_integral(array.type))
        return;
    handles->is_cut = array.is_cut || array.count > MAX_SLOT_HANDLES;
    for (size_t i = 0; i < array.count && i < MAX_SLOT_HANDLES; i++) {
        struct value element = value__element(&array, i);
        handles->items[handles->count] = (uint64_t)value__integer(&element);
        handles->count += handles->items[handles->count] != 0;
    }
}
