/* Names for addresses in a process. The stream carries them, so they outlast the process and its
 * files. All the text is the target's. */
#pragma once

#include "record/records.h"
#include "trace/call.h"

/* In the name of the host function that launches a CUDA or HIP kernel. */
#define STUB_MARK "__device_stub__"

struct code_frame {
    const char *function; /* demangled, without parameters; "" if unknown */
    const char *file;     /* "" if unknown */
    unsigned line;
    const char *module;
};

struct symbol {
    const char *name;   /* of the function or variable that holds the address, mangled; or "" */
    const char *module; /* the file that holds it, or "" */
    const char *stub; /* its name, or an inlined function's, if that is a kernel's stub; or NULL */
    size_t frame_count;
    struct code_frame frames[]; /* for a return address: its call, innermost first */
};

/* Valid until the process ends. NULL if the stream has not named the address. It names the host
 * stub that a launch is given before that call enters. */
const struct symbol *process__symbol(const struct process *process, uint64_t address);
/* Where the call was made from, or NULL. */
const struct code_frame *call__site(const struct call *call);
/* A walk up a call's callers. */
struct callers {
    const struct process *process;
    const uint64_t *addresses;
    size_t count, inlined;
    const char *shortfall; /* why they are not the whole, certain stack; or NULL */
    bool is_site_only;
};

/* Its stack if that was taken, or else the site of a failure or an allocation. False if neither. */
bool call__callers(const struct call *call, struct callers *callers);
/* Innermost first; NULL at the end. */
const struct code_frame *callers__next(struct callers *callers);
/* "grow (pool.c:41)", not escaped. */
void code_frame__describe(const struct code_frame *frame, struct buffer *out);

void process__add_symbol(struct process *process, const struct gt_header *record);
void process__free_symbols(struct process *process);
