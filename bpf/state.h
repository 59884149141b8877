/* The maps and globals that all programs share. */
#pragma once

#include "vmlinux.h"

#include <linux/bpf.h>
#include <stdbool.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

#include "abi.h"

#define MAX_FRAMES MAX_URETPROBE_DEPTH
#define MAX_MARKS 32

/* Where an open call's return address lies on the thread's own stack. */
struct stack_mark {
    __u64 stack_pointer;
    __u64 return_address;
    __u64 function; /* near enough: its probe site */
};

/* Task storage must stay under 8 KiB, the most that some kernels allocate from a probe. */
struct thread {
    __u32 pid, tid;
    bool has_own_links;
    bool is_announced;
    bool is_losing;
    bool stack_grows;
    bool has_counter_base;
    bool is_switched_out, waits_for_io;
    __u16 counter_epoch;
    __u32 last_generation;
    __u32 paused_calls;
    __u32 switches;
    __u32 frame_count, mark_count;
    __u64 last_sequence;
    __u64 stretch_ns; /* of the entry in progress, if it was timed */
    __u64 stack_low, stack_high;
    __u64 lost_calls, lost_since_ns;
    __u64 last_hit; /* with last_generation: see is_repeated_hit */
    __u64 switched_out_ns, off_cpu_ns, io_wait_ns;
    __u64 counter_sums[GT_MAX_EVENT_SLOTS], counter_bases[GT_MAX_EVENT_SLOTS];
    /* An exit record with no reads is built here. */
    struct gt_exit exit;
    __u64 exit_totals[GT_MAX_EVENT_SLOTS + GT_MAX_TASK_SLOTS];
    struct stack_mark marks[MAX_MARKS];
    struct gt_frame frames[MAX_FRAMES]; /* of the calls with a kernel return probe */
};

/* Where a record is built. It is per thread because uprobe programs can be preempted. */
struct scratch {
    union {
        struct gt_header header;
        struct gt_entry entry;
        struct gt_exit exit;
        __u8 bytes[GT_MAX_RECORD_BYTES + sizeof(struct gt_read_result) + GT_MAX_READ_BYTES + 8];
    };
    __u32 size;
    struct gt_frame frame;
};

const volatile struct gt_config gputrace_config = {};

bool gputrace_stopped;
bool gputrace_reader_sleeps;
bool gputrace_paused;        /* calls that are open still end */
bool gputrace_has_plans_off; /* until then, most returns need not look at their plan */
__u64 gputrace_threads_seen;
__u64 gputrace_spills; /* lets the loader notice a spill without a system call */
__u64 gputrace_found_inode;

struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
    __uint(max_entries, 4096); /* the loader sets the sizes of this and of gputrace_events */
} gputrace_ring SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_QUEUE);
    __uint(max_entries, 16384);
    __type(value, union gt_spilled);
} gputrace_spill SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, struct gt_losses);
} gputrace_losses SEC(".maps");

/* By probe number. */
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __uint(max_entries, 65536);
    __type(key, __u32);
    __type(value, struct gt_plan);
} gputrace_plans SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, 16384);
    __type(key, __u32);
    __type(value, struct gt_process);
} gputrace_traced SEC(".maps");

/* Traced processes that ended lately, so that the loader can still place their last mappings. */
struct {
    __uint(type, BPF_MAP_TYPE_LRU_HASH);
    __uint(max_entries, 4096);
    __type(key, __u32);
    __type(value, struct gt_process);
} gputrace_ended SEC(".maps");

/* Not LRU: evicting a long call would misreport it. The loader sweeps out dead processes. */
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, 32768);
    __type(key, struct gt_frame_key);
    __type(value, struct gt_frame);
} gputrace_frames SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_TASK_STORAGE);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __type(key, int);
    __type(value, struct thread);
} gputrace_thread SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_TASK_STORAGE);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __type(key, int);
    __type(value, struct scratch);
} gputrace_draft SEC(".maps");

/* Counter C of CPU N is at C * cpu_count + N. */
struct {
    __uint(type, BPF_MAP_TYPE_PERF_EVENT_ARRAY);
    __uint(max_entries, 1);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(__u32));
} gputrace_events SEC(".maps");

#define COUNT_LOSS(field)                                                        \
    do {                                                                         \
        __u32 zero = 0;                                                          \
        struct gt_losses *losses = bpf_map_lookup_elem(&gputrace_losses, &zero); \
        if (losses)                                                              \
            __sync_fetch_and_add(&losses->field, 1);                             \
    } while (0)

/* Hides a value's history from the compiler, so that a bounds check on it reaches the verifier. */
#define OPAQUE(value) asm volatile("" : "+r"(value))

/* Allocating from a probe cannot wait for a lock, so it fails now and then. */
#define ALLOCATION_ATTEMPTS 6

static __always_inline __u32 counter_bytes(void)
{
    return (gputrace_config.event_slot_count + gputrace_config.task_slot_count) * sizeof(__u64);
}

static __always_inline void *storage_of(void *map, struct task_struct *task)
{
    void *storage = NULL;
    for (int i = 0; i < ALLOCATION_ATTEMPTS && !storage; i++)
        storage = bpf_task_storage_get(map, task, 0, BPF_LOCAL_STORAGE_GET_F_CREATE);
    return storage;
}

static __always_inline struct scratch *scratch_of(struct task_struct *task)
{
    return storage_of(&gputrace_draft, task);
}
