#include "symbols/call_site.h"

#include "symbols/flow.h"

enum {
    LONGEST_CALL = 8
};

static struct callee callee_of(struct elf_file *file, const struct instruction *call)
{
    struct callee callee = {.slot = call->slot};
    if (call->target) {
        const struct elf_symbol *symbol = elf_file__symbol_at(file, call->target);
        if (symbol && symbol->address == call->target)
            return (struct callee){.symbol = symbol->name};
        callee.slot = code__stub_slot(file, call->target);
    }
    const struct elf_slot *slot = elf_file__slot_at(file, callee.slot);
    callee.symbol = slot ? slot->symbol : NULL;
    return callee;
}

/* x86 cannot be decoded backwards, so every length is tried. A wrong one all but never leads to
 * the very start of a function or to a slot. */
bool call_site__callee(struct elf_file *file, uint64_t return_address, struct callee *callee)
{
    const struct instruction_set *instructions = instruction_set__of(file);
    bool is_call = false;
    *callee = (struct callee){0};
    for (size_t length = 2;
         instructions && length <= LONGEST_CALL && !callee->symbol && !callee->slot; length++) {
        uint8_t bytes[LONGEST_CALL];
        struct instruction call;
        uint64_t offset;
        if (!instructions->decode(code__read(file, return_address - length, bytes, length),
                                  &call) ||
            call.flow != FLOW_CALL || call.length != length ||
            (call.target && !elf_file__code_at(file, call.target, &offset)))
            continue;
        is_call = true;
        *callee = callee_of(file, &call);
    }
    return is_call;
}
