/* The memory that a process holds from its runtimes. */
#pragma once

#include "trace/bounds.h"
#include "trace/slots.h"
#include "trace/work.h"

struct blocks {
    struct bounds *bounds;
    struct table by_address;
    void *ranges;          /* a search tree of those that are pointers rather than handles */
    struct table accounts; /* by the name of the call site, and kind */
    struct table by_site;  /* the same, by its address */
    uint64_t last_number;
    uint64_t live_bytes[MEMORY_KINDS], live_blocks[MEMORY_KINDS];
    bool has_gaps; /* some allocations may have gone unseen */
};

/* These two carry out the call's role, and describe it in `work`. */
void blocks__allocate(struct blocks *blocks, const struct call *call, struct work *work);
void blocks__release(struct blocks *blocks, uint64_t address, struct work *work);
void blocks__retain(struct blocks *blocks, uint64_t address);
/* Where the slot `pointer` leads. The slot `kind` is believed where no block is there. */
struct place blocks__locate(const struct blocks *blocks, const struct call *call,
                            enum api_slot pointer, enum api_slot kind);
void blocks__free(struct blocks *blocks);
