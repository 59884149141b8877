/* Putting records in the ring, and accounting for those that do not fit. */
#pragma once

#include "state.h"

static __always_inline __u64 ring_fill(void)
{
    return bpf_ringbuf_query(&gputrace_ring, BPF_RB_AVAIL_DATA);
}

static __always_inline bool ring_put(void *record, __u64 size)
{
    __u64 fill = ring_fill(), threshold = gputrace_config.wake_bytes;
    bool crosses = fill < threshold && fill + size + BPF_RINGBUF_HDR_SZ >= threshold;
    return !bpf_ringbuf_output(&gputrace_ring, record, size,
                               crosses ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP);
}

static __always_inline void spill(union gt_spilled *record)
{
    if (bpf_map_push_elem(&gputrace_spill, record, 0))
        COUNT_LOSS(unspilled);
    else
        __sync_fetch_and_add(&gputrace_spills, 1);
}

static __always_inline void set_header(struct gt_header *header, __u8 kind, __u32 size, __u32 pid,
                                       __u32 tid)
{
    header->size = size;
    header->kind = kind;
    header->time_ns = bpf_ktime_get_ns();
    header->pid = pid;
    header->tid = tid;
}

static __noinline void emit_task_event(struct task_struct *task, __u32 event, __u32 pid, __u32 tid,
                                       __u32 parent)
{
    union gt_spilled record = {.task = {.event = event, .parent = parent}};
    set_header(&record.header, GT_RECORD_TASK, sizeof(record.task), pid, tid);
    BPF_CORE_READ_STR_INTO(&record.task.name, task, group_leader, comm);
    if (!ring_put(&record, sizeof(record.task)))
        spill(&record);
}

/* Says how many calls the thread lost, in the place where it lost them. */
static __noinline void emit_thread_loss(struct thread *thread)
{
    union gt_spilled record = {.task = {}};
    set_header(&record.header, GT_RECORD_LOSS, sizeof(record.loss), thread->pid, thread->tid);
    record.header.time_ns = thread->lost_since_ns;
    record.loss.calls = thread->lost_calls;
    if (ring_put(&record, sizeof(record.loss))) {
        thread->lost_calls = 0;
        thread->is_losing = false;
    }
}

static __noinline void lose_exit(struct thread *thread, __u64 sequence)
{
    union gt_spilled record = {.task = {}};
    set_header(&record.header, GT_RECORD_LOST_EXIT, sizeof(record.lost_exit), thread->pid,
               thread->tid);
    record.lost_exit.sequence = sequence;
    COUNT_LOSS(exits);
    spill(&record);
}

static __always_inline void lose_call(struct thread *thread, bool counts)
{
    if (!thread->is_losing)
        thread->lost_since_ns = bpf_ktime_get_ns();
    thread->is_losing = true;
    thread->lost_calls += counts;
    if (counts)
        COUNT_LOSS(calls);
}

/* The last quarter of the ring is kept for returns and task events, so that a call that was shown
 * to start is seen to end. A thread that is losing calls waits until half is free, which makes few
 * long gaps instead of many short ones. */
static __always_inline bool ring_admits_entry(struct thread *thread)
{
    __u64 quarter = gputrace_config.ring_bytes / 4;
    if (ring_fill() > (thread->is_losing ? 2 : 3) * quarter)
        return false;
    if (thread->is_losing)
        emit_thread_loss(thread);
    return !thread->is_losing;
}
