/* Per-thread counter totals from per-CPU events. Inherited events cannot be read from BPF, so each
 * thread sums what its CPU counted between being switched in and out. */
#pragma once

#include "state.h"

#define EACH_EVENT(i) \
    for (__u32 i = 0; i < GT_MAX_EVENT_SLOTS && i < gputrace_config.event_slot_count; i++)

static __always_inline bool read_cpu_counters(__u64 *values)
{
    __u32 cpu = bpf_get_smp_processor_id();
    __u64 signs = 0;
    EACH_EVENT (i) {
        /* Some kernels refuse bpf_perf_event_read_value here. So an event is either pinned, and
         * counts all the time or fails to read; or it has a clock in its group, in another slot. */
        values[i] = bpf_perf_event_read(&gputrace_events, i * gputrace_config.cpu_count + cpu);
        signs |= values[i];
    }
    return (__s64)signs >= 0;
}

/* Switches in and out must alternate. Some kernels leave a few unreported, and a base from another
 * CPU would make any number at all. */
static __always_inline void counters_switch_out(struct task_struct *task, struct thread *thread,
                                                const __u64 *now, __u64 now_ns, bool valid)
{
    thread->switches++;
    if (!valid || thread->is_switched_out)
        thread->has_counter_base = false;
    thread->is_switched_out = true;
    thread->switched_out_ns = now_ns;
    /* NOLINTNEXTLINE(clang-analyzer-core.uninitialized.Assign): the size is one of its cases */
    thread->waits_for_io = BPF_CORE_READ_BITFIELD(task, in_iowait);
    EACH_EVENT (i)
        thread->counter_sums[i] += now[i] - thread->counter_bases[i];
}

static __always_inline void counters_switch_in(struct thread *thread, const __u64 *now,
                                               __u64 now_ns, bool valid)
{
    if (!valid || !thread->is_switched_out)
        thread->has_counter_base = false;
    thread->is_switched_out = false;
    thread->off_cpu_ns += now_ns - thread->switched_out_ns;
    if (thread->waits_for_io)
        thread->io_wait_ns += now_ns - thread->switched_out_ns;
    EACH_EVENT (i)
        thread->counter_bases[i] = now[i];
}

/* Each CPU holds back a few pages of its changes, so this is approximate. */
static __always_inline __u64 resident_pages(struct task_struct *task)
{
    struct mm_struct *mm = task->mm;
    struct mm_struct___atomic_rss *older = (void *)mm;
    __s64 pages;
    if (bpf_core_field_exists(mm->rss_stat))
        pages = BPF_CORE_READ(mm, rss_stat[MM_FILEPAGES].count) +
                BPF_CORE_READ(mm, rss_stat[MM_ANONPAGES].count) +
                BPF_CORE_READ(mm, rss_stat[MM_SHMEMPAGES].count);
    else
        pages = BPF_CORE_READ(older, rss_stat.count[MM_FILEPAGES].counter) +
                BPF_CORE_READ(older, rss_stat.count[MM_ANONPAGES].counter) +
                BPF_CORE_READ(older, rss_stat.count[MM_SHMEMPAGES].counter);
    return pages > 0 ? pages : 0;
}

#define IF_CONFIGURED(field) (bpf_core_field_exists(field) ? (field) : GT_SLOT_UNKNOWN)

static __always_inline __u64 read_task_slot(struct task_struct *task,
                                            const volatile struct thread *thread, __u64 now_ns,
                                            enum gt_task_slot slot)
{
    switch (slot) {
    case GT_SLOT_ON_CPU_NS:
        return now_ns - thread->off_cpu_ns;
    case GT_SLOT_OFF_CPU_NS:
        return thread->off_cpu_ns;
    case GT_SLOT_RUN_DELAY_NS:
        return IF_CONFIGURED(task->sched_info.run_delay);
    case GT_SLOT_IO_WAIT_NS:
        return thread->io_wait_ns;
    case GT_SLOT_READ_BYTES:
        return IF_CONFIGURED(task->ioac.rchar);
    case GT_SLOT_WRITE_BYTES:
        return IF_CONFIGURED(task->ioac.wchar);
    case GT_SLOT_DISK_READ_BYTES:
        return IF_CONFIGURED(task->ioac.read_bytes);
    case GT_SLOT_DISK_WRITE_BYTES:
        return IF_CONFIGURED(task->ioac.write_bytes);
    default:
        return resident_pages(task);
    }
}

struct stamping {
    struct task_struct *task;
    struct thread *thread;
    struct gt_header *header;
    __u64 *totals;
};

/* False if the thread was preempted between reading the CPU and reading its own sums. */
static __always_inline bool try_stamp(const struct stamping *stamp)
{
    volatile struct thread *thread = stamp->thread;
    __u64 *totals = stamp->totals;
    __u32 switches = thread->switches;
    __u64 now_ns = stamp->header->time_ns = bpf_ktime_get_ns();
    stamp->header->counter_epoch = 0;
    if (!counter_bytes() || !read_cpu_counters(totals))
        return true;
    if (!thread->has_counter_base || thread->is_switched_out) {
        EACH_EVENT (i)
            thread->counter_bases[i] = totals[i];
        thread->counter_epoch = thread->counter_epoch % 0xffffU + 1;
        thread->is_switched_out = false;
        thread->has_counter_base = thread->switches == switches;
    }
    EACH_EVENT (i)
        totals[i] += thread->counter_sums[i] - thread->counter_bases[i];
    totals += gputrace_config.event_slot_count;
    for (__u32 i = 0; i < GT_MAX_TASK_SLOTS && i < gputrace_config.task_slot_count; i++)
        totals[i] = read_task_slot(stamp->task, thread, now_ns, gputrace_config.task_slots[i]);
    if (thread->switches != switches)
        return false;
    stamp->header->counter_epoch = thread->counter_epoch;
    return true;
}

static long retry_stamp(__u32 attempt, const struct stamping *stamp)
{
    return try_stamp(stamp);
}

/* Sets a record's time, the thread's totals at that time, and their epoch. */
static __always_inline void stamp(struct task_struct *task, struct thread *thread,
                                  struct gt_header *header, __u64 *totals)
{
    struct stamping stamping = {task, thread, header, totals};
    if (!try_stamp(&stamping))
        bpf_loop(3, retry_stamp, &stamping, 0);
}
