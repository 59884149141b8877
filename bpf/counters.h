/* Per-thread counter totals from per-CPU events. Inherited events cannot be read from BPF, so each
 * thread sums what its CPU counted between being switched in and out. */
#pragma once

#include "state.h"

static __always_inline bool read_cpu_counters(__u64 *values)
{
    __u32 cpu = bpf_get_smp_processor_id();
    bool all_read = true;
    for (__u32 i = 0; i < GT_MAX_COUNTERS && i < gputrace_config.counter_count; i++) {
        /* Some kernels refuse bpf_perf_event_read_value here. The events are pinned, so they
         * either count all the time or fail to read. */
        values[i] = bpf_perf_event_read(&gputrace_events, i * gputrace_config.cpu_count + cpu);
        all_read &= values[i] < (__u64)-4095;
    }
    return all_read;
}

static __always_inline void counters_switch_out(struct thread *thread, const __u64 *now, bool valid)
{
    thread->switches++;
    if (!valid)
        thread->has_counter_base = false;
    for (__u32 i = 0; i < GT_MAX_COUNTERS && i < gputrace_config.counter_count; i++)
        thread->counter_sums[i] += now[i] - thread->counter_bases[i];
}

static __always_inline void counters_switch_in(struct thread *thread, const __u64 *now, bool valid)
{
    if (!valid)
        thread->has_counter_base = false;
    for (__u32 i = 0; i < GT_MAX_COUNTERS && i < gputrace_config.counter_count; i++)
        thread->counter_bases[i] = now[i];
}

struct counter_snapshot {
    struct thread *thread;
    __u64 *totals;
    __u16 epoch;
};

/* Tried again if the thread was preempted between reading the CPU and reading its own sums. */
static long try_snapshot(__u32 attempt, struct counter_snapshot *snapshot)
{
    volatile struct thread *thread = snapshot->thread;
    __u64 *totals = snapshot->totals;
    __u32 switches = thread->switches;
    if (!read_cpu_counters(totals))
        return 1;
    if (!thread->has_counter_base) {
        counters_switch_in(snapshot->thread, totals, true);
        thread->counter_epoch = thread->counter_epoch % 0xffffU + 1;
        thread->has_counter_base = thread->switches == switches;
    }
    for (__u32 i = 0; i < GT_MAX_COUNTERS && i < gputrace_config.counter_count; i++)
        totals[i] += thread->counter_sums[i] - thread->counter_bases[i];
    if (thread->switches != switches)
        return 0;
    snapshot->epoch = thread->counter_epoch;
    return 1;
}

/* Writes the thread's totals and returns their epoch, or 0 if they are unknown. */
static __always_inline __u16 counters_snapshot(struct thread *thread, __u64 *totals)
{
    struct counter_snapshot snapshot = {.thread = thread, .totals = totals};
    if (gputrace_config.counter_count)
        bpf_loop(4, try_snapshot, &snapshot, 0);
    return snapshot.epoch;
}

static __always_inline __u32 counter_bytes(void)
{
    return gputrace_config.counter_count * sizeof(__u64);
}
