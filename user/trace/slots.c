#include "trace/slots.h"

/* Nearly every slot reads a number that lies in one captured word, and a launch has a dozen. This
 * finds those without decoding the argument. */
static inline bool read_in_place(const struct call *call, const struct api_reference *reference,
                                 uint64_t *bits)
{
    const struct probe *probe = call->probe;
    if (reference->param == API_RETURN_VALUE || reference->offset % 8 + reference->type->size > 8)
        return false;
    const struct api_param *param = &probe->function->params[reference->param];
    unsigned first = probe->layout.param_words[reference->param];
    size_t word = (size_t)first + reference->offset / 8;
    if (param->direction != API_BY_VALUE || first == API_NO_WORD ||
        word >= call->data.readable_words)
        return false;
    *bits = call->data.words[word] >> reference->offset % 8 * 8;
    return true;
}

static bool read_reference(const void *call, const struct api_reference *reference, uint64_t *bits)
{
    return read_in_place(call, reference, bits) || call__reader(call).read(call, reference, bits);
}

struct api_reader call__slot_reader(const struct call *call)
{
    return (struct api_reader){read_reference, call};
}

bool call__slot(const struct call *call, enum api_slot slot, uint64_t *number)
{
    const struct api_formula *formula = call->probe->function->slots[slot];
    if (!formula)
        return false;
    const struct api_reference *reference = api_formula__reference(formula);
    uint64_t bits;
    if (reference && api_type__is_integral(reference->type) &&
        read_in_place(call, reference, &bits)) {
        int64_t value = api_type__extend(reference->type, bits);
        if (value < 0 && reference->type->is_signed)
            return false;
        *number = (uint64_t)value;
        return true;
    }
    struct api_reader reader = call__slot_reader(call);
    return api_formula__number(formula, &reader, number);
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
    struct api_reader reader = call__slot_reader(call);
    return api_formula__holds(call->probe->function->slots[slot], &reader, false);
}

bool call__queue(const struct call *call, uint64_t *queue)
{
    if (call__slot(call, API_SLOT_QUEUE, queue) && *queue)
        return true;
    struct api_reader reader = call__slot_reader(call);
    return api_function__queue(call->probe->function, &reader, queue);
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
