/* Sits between the ring and the stream, and puts in the names of addresses while the files are
 * still at hand: call sites, stacks, kernels' host stubs and samples. Each is named once, before
 * the first record that needs it. */
#pragma once

#include "capture/probe_set.h"
#include "symbols/unwind.h"

#define MAX_STACK_FRAMES 128

struct namer {
    struct spaces *spaces;
    const struct probe_registry *registry;
    struct record_sink sink;
    size_t slot_bytes;      /* of the totals in entries and exits */
    struct table processes; /* by pid */
    struct table may_fail;  /* open calls whose site is not named yet, by sequence number */
    struct open_site *spare;
    struct buffer record;
};

/* Passes the record on, after any names that it needs. A raw stack goes on as addresses. */
void namer__take(struct namer *namer, const struct gt_header *record);
/* Lets go of the files that no process has any more: an open one keeps its disk space. */
void namer__tidy(struct namer *namer);
void namer__free(struct namer *namer);

/* Fills in the request's address space and unwinds. The space is valid until the next call. */
enum unwind_end namer__unwind(struct namer *namer, pid_t pid, uint64_t time_ns,
                              struct unwind_request *request, struct stack_frame *frames,
                              size_t *count);
/* Sends the callers of the entry that follows. */
void namer__send_stack(struct namer *namer, const struct gt_header *entry, uint64_t sequence,
                       const struct stack_frame *callers, size_t count, enum unwind_end end);
struct registers registers__from(const struct gt_registers *captured);
/* Both arrays have GT_MAX_REPLACED_RETURNS places. Returns how many it filled. */
size_t replaced_returns__from(struct replaced_return *replaced,
                              const struct gt_replaced_return *captured);
