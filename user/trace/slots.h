/* Reads the slots of a call's roles (api/role.h) from its arguments. */
#pragma once

#include "trace/value.h"

#define MAX_SLOT_HANDLES 64

struct handle_list {
    uint64_t items[MAX_SLOT_HANDLES]; /* none is 0 */
    size_t count;
    bool is_cut;
};

static inline bool call__has_role(const struct call *call, enum api_role role)
{
    return api_function__has_role(call->probe->function, role);
}

static inline bool call__has_slot(const struct call *call, enum api_slot slot)
{
    return call->probe->function->slots[slot];
}

/* Like call__reader, but quicker for what formulas mostly read. */
struct api_reader call__slot_reader(const struct call *call);
/* False if it is absent or unknown. */
bool call__slot(const struct call *call, enum api_slot slot, uint64_t *number);
uint64_t call__slot_or(const struct call *call, enum api_slot slot, uint64_t otherwise);
/* `if_absent` where the function has no such slot; false where its value is unknown. */
bool call__slot_holds(const struct call *call, enum api_slot slot, bool if_absent);
/* See api_function__queue. */
bool call__queue(const struct call *call, uint64_t *queue);
void call__slot_handles(const struct call *call, enum api_slot slot, struct handle_list *handles);
/* The argument, or the part of one, that is all of the slot's formula; else NULL. */
const struct api_reference *call__slot_reference(const struct call *call, enum api_slot slot);
