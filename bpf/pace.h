/* Times a stretch of the entry's work in a sample of calls: finding the plan, fetching the words,
 * and sending the record. That is much the same for every function, so it tells the loader how much
 * slower probes run here than in its own hot loop. With cold caches they take ten times as long. */
#pragma once

#include "ring.h"

#define GOLDEN_RATIO 0x9e3779b97f4a7c15ULL

/* The sample keeps step with no loop of the program's. */
static __always_inline bool is_in_sample(__u64 call_number)
{
    return call_number * GOLDEN_RATIO < ~0ULL / GT_CALLS_A_SAMPLE;
}

/* Returns 0 for a call that is not timed. */
static __always_inline __u64 pace_begin(const struct thread *thread)
{
    bool is_timed =
        is_in_sample(thread->last_sequence) || thread->pid == gputrace_config.tracer_pid;
    /* A program that ran earlier on this site has timed it, and warmed it. */
    return is_timed && !thread->stretch_ns ? bpf_ktime_get_ns() : 0;
}

static __always_inline void pace_end(struct thread *thread, __u64 begun_ns)
{
    if (begun_ns)
        thread->stretch_ns = bpf_ktime_get_ns() - begun_ns;
}

/* For the entry that was just sent, which ends the stretch. */
static __noinline void send_pace(const struct gt_header *entry, __u64 stretch_ns, __u64 stack_ns)
{
    stretch_ns += bpf_ktime_get_ns() - entry->time_ns;
    struct gt_pace pace = {
        {sizeof(pace), GT_RECORD_PACE, .time_ns = entry->time_ns, entry->pid, entry->tid},
        stretch_ns,
        stack_ns};
    ring_put(&pace, sizeof(pace), 0);
}

static __noinline void count_paused_call(struct thread *thread, __u32 probe)
{
    if (!is_in_sample(thread->paused_calls++))
        return;
    struct gt_paused_call call = {.probe = probe};
    set_header(&call.header, GT_RECORD_PAUSED_CALL, sizeof(call), thread->pid, thread->tid);
    __u64 fill = ring_fill();
    if (fill < gputrace_config.ring_bytes / 2)
        ring_put(&call, sizeof(call), fill);
}
