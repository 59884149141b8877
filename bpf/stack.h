/* What the stack says about a call: whose stack it is on, and which open calls were left without
 * a return, by an exception, a longjmp or a tail call. */
#pragma once

#include "arch.h"

/* How far the main thread's stack is assumed to grow when its mapping cannot be looked up. */
#define USUAL_STACK_BYTES (8ULL << 20)

struct entering {
    struct thread *thread;
    __u64 stack_pointer;
    __u64 frame_pointer;
    __u64 return_address;
    __u64 trampoline; /* what a kernel return probe puts in place of a return address */
    __u64 thread_pointer;
    __u64 above; /* see gt_entry.stack_above */
    bool is_own_stack, is_inline;
};

static __always_inline __u64 trampoline_of(struct task_struct *task)
{
    struct xol_area *area = task->mm->uprobes_state.xol_area;
    return area ? area->vaddr : 0;
}

/* A thread's own stack either grows down, or has its thread-local storage at the top. */
static long classify_mapping(struct task_struct *task, struct vm_area_struct *mapping,
                             struct entering *call)
{
    struct thread *thread = call->thread;
    __u64 end = mapping->vm_end;
    bool grows = mapping->vm_flags & VM_GROWSDOWN;
    call->is_own_stack = grows;
    if (!grows && call->thread_pointer > call->stack_pointer && call->thread_pointer < end) {
        call->is_own_stack = true;
        end = call->thread_pointer;
    }
    if (call->is_own_stack) {
        thread->stack_low = mapping->vm_start;
        thread->stack_high = end;
        thread->stack_grows = grows;
    } else {
        call->above = end - call->stack_pointer;
    }
    return 0;
}

static __always_inline void classify_stack(struct task_struct *task, struct entering *call)
{
    struct thread *thread = call->thread;
    __u64 sp = call->stack_pointer;
    call->is_own_stack = sp >= thread->stack_low && sp < thread->stack_high;
    if (call->is_own_stack)
        return;
    /* A main thread's storage is on the heap, unless it was forked from another thread. */
    if (task->pid != task->tgid || (task->flags & PF_FORKNOEXEC))
        call->thread_pointer = thread_pointer(task);
    if (!bpf_find_vma(task, sp, classify_mapping, call, 0))
        return;
    /* Another thread is changing the mappings. */
    call->is_own_stack =
        !thread->stack_high || (thread->stack_grows && thread->stack_high - sp < USUAL_STACK_BYTES);
    call->above = call->is_own_stack ? 0 : USUAL_STACK_BYTES;
}

#if defined(__TARGET_ARCH_x86)

/* A call that is still open has its return address in place. */
static __always_inline bool was_left(const struct entering *call, const struct stack_mark *mark)
{
    __u64 slot;
    return !bpf_probe_read_user(&slot, sizeof(slot), (void *)mark->stack_pointer) &&
           slot != mark->return_address && slot != call->trampoline;
}

#else

#define LARGEST_FUNCTION_BYTES 0x4000

struct frame_walk {
    __u64 frame_pointer, return_address, limit;
};

static long walk_frame(__u32 index, struct frame_walk *walk)
{
    __u64 record[2];
    if (walk->frame_pointer >= walk->limit ||
        bpf_probe_read_user(record, sizeof(record), (void *)walk->frame_pointer) ||
        record[0] <= walk->frame_pointer)
        return 1;
    walk->frame_pointer = record[0];
    walk->return_address = record[1] & ADDRESS_MASK;
    return 0;
}

/* The return address has no fixed slot, so follow the frame records up to the call's own. If the
 * function keeps none, the last one returns into it. */
static __always_inline bool was_left(const struct entering *call, const struct stack_mark *mark)
{
    struct frame_walk walk = {call->frame_pointer, call->return_address, mark->stack_pointer};
    bpf_loop(64, walk_frame, &walk, 0);
    return walk.frame_pointer >= walk.limit && walk.return_address != mark->return_address &&
           walk.return_address != call->trampoline &&
           walk.return_address - mark->function > LARGEST_FUNCTION_BYTES;
}

#endif

/* Marks form a ring, so past MAX_MARKS levels it is the outermost that are forgotten. */
static __always_inline struct stack_mark *mark_at(struct thread *thread, __u32 index)
{
    return &thread->marks[index & (MAX_MARKS - 1)];
}

static __always_inline void pop_mark(struct thread *thread)
{
    mark_at(thread, --thread->mark_count)->stack_pointer = 0;
}

static long pop_left_mark(__u32 index, struct entering *call)
{
    struct stack_mark *mark = mark_at(call->thread, call->thread->mark_count - 1);
    if (!mark->stack_pointer)
        return 1;
    if (mark->stack_pointer > call->stack_pointer) {
        if (!was_left(call, mark))
            return 1;
        call->above = mark->stack_pointer - call->stack_pointer;
    }
    pop_mark(call->thread);
    return 0;
}

static __always_inline void push_mark(const struct entering *call, __u64 function)
{
    *mark_at(call->thread, call->thread->mark_count++) =
        (struct stack_mark){call->stack_pointer, call->return_address, function};
}

static __always_inline void pop_returned_mark(struct thread *thread, __u64 stack_pointer)
{
    if (mark_at(thread, thread->mark_count - 1)->stack_pointer == stack_pointer)
        pop_mark(thread);
}

static __always_inline struct gt_frame *frame_at(struct thread *thread, __u32 index)
{
    return &thread->frames[index & (MAX_FRAMES - 1)];
}

/* The kernel's rule for its own return instances: a tail call chains on to the one before. */
static long pop_left_frame(__u32 index, struct entering *call)
{
    struct thread *thread = call->thread;
    __u64 top = frame_at(thread, thread->frame_count - 1)->stack_pointer;
    if (top > call->stack_pointer ||
        (top == call->stack_pointer && call->return_address == call->trampoline))
        return 1;
    thread->frame_count--;
    return 0;
}

struct returning {
    struct thread *thread;
    __u64 stack_pointer;
    __u32 probe;
    bool found;
};

static __always_inline bool pop_frame_at(struct returning *call, __u32 at)
{
    const struct gt_frame *frame = frame_at(call->thread, at);
    call->found = frame->stack_pointer == call->stack_pointer && frame->probe == call->probe;
    if (call->found)
        call->thread->frame_count = at;
    return call->found;
}

static long pop_outer_frame(__u32 index, struct returning *call)
{
    return pop_frame_at(call, call->thread->frame_count - 1 - index);
}

/* The returning call's frame, or NULL. It is dropped, with those that it jumped over. */
static __always_inline const struct gt_frame *take_frame(struct returning *call)
{
    struct thread *thread = call->thread;
    if (thread->frame_count && !pop_frame_at(call, thread->frame_count - 1))
        bpf_loop(thread->frame_count, pop_outer_frame, call, 0);
    return call->found ? frame_at(thread, thread->frame_count) : NULL;
}
