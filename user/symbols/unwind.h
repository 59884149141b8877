/* A thread's callers, from some of its registers and its stack. No frame pointers are needed. */
#pragma once

#include "symbols/address_space.h"

/* DWARF's numbers. */
enum {
    X86_FRAME_POINTER = 6,
    X86_STACK_POINTER = 7,
    X86_RETURN_ADDRESS = 16,
    ARM64_FRAME_POINTER = 29,
    ARM64_LINK_REGISTER = 30,
    ARM64_STACK_POINTER = 31,
    REGISTER_COUNT = 32,
};

/* The stack pointer must be known. With the frame pointer and arm64's link register as well,
 * nothing has to be inferred. */
struct registers {
    uint64_t pc;
    uint64_t values[REGISTER_COUNT];
    uint32_t known;
};

static inline void registers__set(struct registers *registers, unsigned number, uint64_t value)
{
    registers->values[number] = value;
    registers->known |= 1U << number;
}

/* A copy of the stack from `address` up, a way to read what lies outside it, or both. */
struct stack_memory {
    uint64_t address;
    const void *bytes;
    size_t size;
    bool (*read)(void *context, uint64_t address, uint64_t *word);
    void *context;
};

/* A call in progress whose return address a kernel return probe has replaced, as its entry was. */
struct replaced_return {
    uint64_t stack_pointer, return_address;
};

struct unwind_request {
    const struct address_space *space;
    struct registers registers;
    struct stack_memory memory;
    /* The thread is at an entry site, which needs no unwind entry. */
    bool is_at_entry;
    const struct replaced_return *replaced;
    size_t replaced_count;
};

enum unwind_end {
    UNWIND_GOING_ON, /* never a result */
    UNWIND_COMPLETE,
    UNWIND_TOO_DEEP,
    UNWIND_OUT_OF_STACK,
    UNWIND_UNKNOWN_CODE, /* refreshing the address space may help */
    UNWIND_NO_RULE,
    UNWIND_MISSING_REGISTER,
    UNWIND_CORRUPT,
};

struct stack_frame {
    uint64_t pc;
    /* Else `pc` is the instruction itself: in the first frame, or one that a signal interrupted. */
    bool is_return_address;
    /* Found, or reached through a frame that was found, by inferring a register that was not given.
     * It does follow a call, but may be left over from an earlier one. */
    bool is_inferred;
    bool follows_gap; /* the function that it called is missing from the stack */
    uint64_t stack_pointer;
};

/* Fills `frames`, innermost first and starting with the given pc. Returns why it ended. */
enum unwind_end unwind(const struct unwind_request *request, struct stack_frame *frames,
                       size_t capacity, size_t *count);
/* A phrase for why a stack is cut short; NULL for one that is complete. */
const char *unwind_end__text(enum unwind_end end);
