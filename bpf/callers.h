/* Copying the stack at an entry, for the loader to unwind: most code has no frame pointers. */
#pragma once

#include "ring.h"
#include "stack.h"

#define PAGE_BYTES 4096

/* Page by page, since a large frame's untouched pages cannot be read. Those come out as zeros. */
static __always_inline __u64 copy_stack(void *to, __u64 from, __u64 depth, const __u64 capacity)
{
    __u64 first = PAGE_BYTES - from % PAGE_BYTES, at = 0;
    OPAQUE(first);
    if (first > PAGE_BYTES)
        return 0;
    bpf_probe_read_user(to, first, (void *)from);
    for (; at + 2 * PAGE_BYTES <= capacity && first + at < depth; at += PAGE_BYTES)
        bpf_probe_read_user(to + first + at, PAGE_BYTES, (void *)(from + first + at));
    return first + at;
}

/* The ring takes only sizes that are constants. */
static __always_inline void send_stack_of(struct pt_regs *regs, const struct entering *call,
                                          __u64 depth, const __u64 capacity)
{
    struct thread *thread = call->thread;
    struct gt_raw_stack *record =
        bpf_ringbuf_reserve(&gputrace_ring, sizeof(*record) + capacity, 0);
    if (!record)
        return;
    record->header = (struct gt_header){.flags = call->is_inline * GT_STACK_INLINE};
    set_header(&record->header, GT_RECORD_RAW_STACK, sizeof(*record) + capacity, thread->pid,
               thread->tid);
    record->sequence = thread->last_sequence;
    record->registers = unwind_registers(regs);
    __u32 count = thread->frame_count;
#pragma unroll
    for (__u32 i = 0; i < GT_MAX_REPLACED_RETURNS; i++) {
        const struct gt_frame *frame = frame_at(thread, count - 1 - i);
        /* All ones while i < count, with no branch for the verifier to multiply. */
        __u64 known = (__s64)((__u64)i - count) >> 63;
        OPAQUE(known);
        record->replaced[i].stack_pointer = frame->stack_pointer & known;
        record->replaced[i].return_address = frame->return_address;
    }
    record->stack_bytes = copy_stack(record + 1, regs->sp, depth, capacity);
    bpf_ringbuf_submit(record, BPF_RB_NO_WAKEUP);
}

/* Stacks give way to calls: past half of the ring, a call goes without. */
static __noinline void send_stack(struct pt_regs *regs, const struct entering *call)
{
    __u64 depth = call->is_own_stack ? call->thread->stack_high - call->stack_pointer : call->above;
    __u64 room = gputrace_config.ring_bytes / 2, fill = ring_fill();
    if (depth <= PAGE_BYTES && fill + 2 * PAGE_BYTES < room)
        send_stack_of(regs, call, depth, 2 * PAGE_BYTES);
    else if (depth <= 3 * PAGE_BYTES && fill + 4 * PAGE_BYTES < room)
        send_stack_of(regs, call, depth, 4 * PAGE_BYTES);
    else if (fill + 12 * PAGE_BYTES < room)
        send_stack_of(regs, call, depth, 12 * PAGE_BYTES);
}
