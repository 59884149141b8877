/* All that the BPF programs and the loader share: capture plans going in, records coming out.
 * Records have the same bytes in a recording, so their layout and numbers never change. */
#pragma once

#include <linux/types.h>

/* ---- Capture plans: BPF knows no API, only which words and memory to copy. ---- */

/* A call's "words" are its argument registers, followed by its stack arguments. */
#if defined(__TARGET_ARCH_arm64) || defined(__aarch64__)
#define GT_ARGUMENT_REGISTERS 8
#else
#define GT_ARGUMENT_REGISTERS 6
#endif
#define GT_MAX_WORDS 64
#define GT_MAX_ENTRY_READS 32
#define GT_MAX_EXIT_READS 6
#define GT_MAX_READ_BYTES 2048   /* of one read */
#define GT_MAX_RECORD_BYTES 4096 /* a read that would start past this is GT_READ_NO_ROOM */
#define GT_MAX_COUNTERS 12       /* as a user counts them; one can take several slots */
#define GT_MAX_EVENT_SLOTS 24
#define GT_MAX_TASK_SLOTS 9
#define GT_MAX_REPLACED_RETURNS 8

enum gt_length {
    GT_LENGTH_FIXED,  /* max_bytes */
    GT_LENGTH_STRING, /* up to a NUL, and at most max_bytes with it */
    GT_LENGTH_WORD32, /* length_word holds the number of elements */
    GT_LENGTH_WORD64,
    GT_LENGTH_POINTED32, /* length_word points to that number, which is read at entry */
    GT_LENGTH_POINTED64,
} __attribute__((packed));

/* Copies the memory that an argument points to. */
struct gt_read {
    __u8 word;
    enum gt_length length;
    __u8 length_word;
    /* The word points to a struct, and the pointer to follow is at member_offset in it. */
    __u8 through_member;
    __u16 member_offset;
    __u16 element_bytes;
    __u16 max_bytes;
};

enum gt_returns {
    GT_RETURNS_UNSEEN,
    GT_RETURNS_KERNEL, /* a kernel return probe, which replaces the return address */
    GT_RETURNS_RET,    /* plain probes on the function's return instructions */
} __attribute__((packed));

struct gt_plan {
    char function[48]; /* only for people who dump the map */
    enum gt_returns returns;
    __u8 is_off;       /* its links are closing */
    __u8 is_uncounted; /* it is hidden, so a dropped entry is a gap but no lost call */
    __u8 is_inline;    /* a USDT probe: inside a function, not at its entry */
    __u8 word_count;
    __u8 entry_read_count;
    __u8 exit_read_count;
    struct gt_read entry_reads[GT_MAX_ENTRY_READS];
    struct gt_read exit_reads[GT_MAX_EXIT_READS];
};

/* An attach cookie: the probe, which selects the plan; the process that the link is filtered to, or
 * 0 for a link that every user of the file hits; and a generation, which tells a link from the one
 * that it replaces while both are on. */
#define GT_COOKIE(probe, generation, pid) \
    ((__u64)(pid) << 42 | (__u64)((generation)&0x1ffffff) << 17 | (probe))
#define GT_COOKIE_PROBE(cookie) ((__u32)(cookie)&0x1ffff)
#define GT_COOKIE_GENERATION(cookie) ((__u32)((cookie) >> 17) & 0x1ffffff)
#define GT_COOKIE_PID(cookie) ((__u32)((cookie) >> 42)) /* the kernel's limit is 22 bits */

/* ---- The other maps. Process and thread ids are as the tracer's PID namespace sees them. ---- */

struct gt_process {
    __u32 parent;
    /* It has links filtered to itself, so hits through unfiltered ones would be duplicates. */
    __u32 has_own_links;
    /* Exits of its main thread, and execs from another: each ends the task that its own links were
     * filtered to. */
    __u32 leader_changes;
    /* It began in its parent's memory, as after vfork, so it does nothing before its exec. */
    __u32 was_spawned;
    __u64 end_ns; /* in the map of those that have ended */
};

/* A call to a GT_RETURNS_RET function is found by its stack, since it may change threads. */
struct gt_frame_key {
    __u64 stack_pointer;
    __u32 pid;
    __u32 zero;
};

/* What an open call's return needs. */
struct gt_frame {
    __u64 sequence; /* 0: its entry was dropped */
    __u64 stack_pointer;
    __u64 return_address;
    __u32 probe;
    __u32 tid;
    __u64 exit_addresses[GT_MAX_EXIT_READS];
    __u16 exit_bytes[GT_MAX_EXIT_READS]; /* more than GT_MAX_READ_BYTES: cut to the plan's limit */
    __u8 has_exit_reads;
};

/* One per CPU. */
struct gt_losses {
    __u64 calls;     /* entries that were dropped */
    __u64 no_memory; /* of those, how many because a thread's state could not be allocated */
    __u64 samples;
    __u64 frames;    /* calls whose return could not be awaited, since too many are open */
    __u64 exits;     /* returns that were dropped */
    __u64 unspilled; /* lost exits and task events that did not fit in the spill queue either */
    __u64 processes; /* children that did not fit in the set of traced processes */
    __u64 denied;    /* calls by processes that the user may not debug */
};

/* What the kernel keeps for each thread anyway, or can be had from sched_switch. */
enum gt_task_slot {
    GT_SLOT_OFF_CPU_NS,
    GT_SLOT_RUN_DELAY_NS, /* the part of that spent waiting for a CPU */
    GT_SLOT_IO_WAIT_NS,
    GT_SLOT_READ_BYTES,
    GT_SLOT_WRITE_BYTES,
    GT_SLOT_DISK_READ_BYTES,
    GT_SLOT_DISK_WRITE_BYTES,
    GT_SLOT_RESIDENT_PAGES,
    GT_SLOT_ON_CPU_NS,
} __attribute__((packed));

/* In a slot that this kernel cannot fill. */
#define GT_SLOT_UNKNOWN (~0ULL)

/* Set once, before loading. */
struct gt_config {
    __u64 ring_bytes;
    __u64 wake_bytes;    /* the reader polls, and is woken only when this much is waiting */
    __u32 pid_namespace; /* the tracer's, by inode number */
    __u32 tracer_pid;
    __u32 cpu_count;
    /* Entries and exits carry the thread's total for each perf event, then for each task slot. */
    __u32 event_slot_count, task_slot_count;
    enum gt_task_slot task_slots[GT_MAX_TASK_SLOTS];
    __u8 takes_stacks;
    __u8 takes_samples;
    __u32 owner_uid, owner_gid;
    __u8 owner_only; /* trace only what owner_uid could debug */
    __u8 trace_everyone;
    __u8 follow_children;
};

/* ---- Records. Each is a multiple of 8 bytes long. ---- */

enum gt_record_kind {
    GT_RECORD_ENTRY = 1,
    GT_RECORD_EXIT = 2,
    GT_RECORD_LOST_EXIT = 3,
    GT_RECORD_LOSS = 4,
    GT_RECORD_TASK = 5,
    GT_RECORD_RAW_STACK = 6,
    GT_RECORD_SAMPLE = 7,
    GT_RECORD_PACE = 8,
    GT_RECORD_PAUSED_CALL = 9,
    /* From here up, the loader writes them: see record/records.h. */
    GT_RECORD_FIRST_OF_LOADER = 64,
};

struct gt_header {
    __u32 size;
    __u8 kind;
    __u8 flags;
    /* Changes when the thread's counters could not be read. 0: this record's are not valid. */
    __u16 counter_epoch;
    __u64 time_ns;
    __u32 pid;
    __u32 tid;
};

enum gt_entry_flag {
    GT_ENTRY_NO_EXIT = 1,        /* no exit record will follow */
    GT_ENTRY_OTHER_STACK = 2,    /* not on the thread's own stack: a user-level thread, say */
    GT_ENTRY_CHAINED = 4,        /* reached by a tail call from a GT_RETURNS_KERNEL function */
    GT_ENTRY_NO_STACK_WORDS = 8, /* the stack arguments could not be read */
    /* The loader found the call in progress, so this has no words, reads, totals or true time. */
    GT_ENTRY_BEFORE_ATTACH = 16,
};

/* Followed by the thread's counter totals, the words, and a gt_read_result per entry read. */
struct gt_entry {
    struct gt_header header;
    __u64 sequence; /* pairs the entry with its exit */
    __u64 stack_pointer;
    __u64 return_address;
    __u32 probe;
    /* Bytes above the stack pointer. With GT_ENTRY_OTHER_STACK its mapping ends there. Without,
     * calls that were open up to there are known to have been left. */
    __u32 stack_above;
};

/* Followed by the thread's counter totals and a gt_read_result per exit read.
 * A GT_RECORD_LOST_EXIT is this struct alone, with no value. */
struct gt_exit {
    struct gt_header header;
    __u64 sequence;
    __u64 value;
};

enum gt_read_status {
    GT_READ_WHOLE,
    GT_READ_CUT, /* there was more than max_bytes */
    GT_READ_NULL,
    GT_READ_FAULT,
    GT_READ_NO_ROOM,
};

/* Followed by `size` bytes, padded to a multiple of 8. A string's NUL is not counted. */
struct gt_read_result {
    __u32 status;
    __u32 size;
};

/* Calls that a thread made from header.time_ns on and that did not fit in the ring. */
struct gt_loss {
    struct gt_header header;
    __u64 calls;
};

struct gt_registers {
    __u64 pc, stack_pointer, frame_pointer;
    __u64 link; /* arm64 only */
};

#define GT_STACK_INLINE 1 /* a flag: taken inside a function, not at its entry */

/* Precedes its entry, and is followed by a copy of the stack. The loader unwinds it, and only the
 * return addresses go on. */
struct gt_raw_stack {
    struct gt_header header;
    __u64 sequence;
    __u64 stack_bytes;
    struct gt_registers registers;
    /* Of the enclosing calls that have a kernel return probe, innermost first. */
    struct gt_replaced_return {
        __u64 stack_pointer, return_address;
    } replaced[GT_MAX_REPLACED_RETURNS];
};

/* A flag. The address is then where the thread entered the kernel. */
#define GT_SAMPLE_IN_KERNEL 1

struct gt_sample {
    struct gt_header header;
    __u64 address;
};

/* These two are sent for one call in so many, and go no further than the overhead's estimate. */
#define GT_CALLS_A_SAMPLE 16

/* Follows its entry: see pace.h. */
struct gt_pace {
    struct gt_header header;
    __u64 stretch_ns;
    __u64 stack_ns; /* to copy the stack, whose depth varies */
};

/* A call that was not recorded still took its traps. */
struct gt_paused_call {
    struct gt_header header;
    __u64 probe;
};

/* What the task iterator writes for each thread of a traced process. */
struct gt_thread_registers {
    __u32 pid, tid;
    struct gt_registers registers;
    struct gt_replaced_return replaced[GT_MAX_REPLACED_RETURNS]; /* by any tracer, even one gone */
};

enum gt_task_event {
    GT_TASK_FIRST_CALL = 1, /* precedes a thread's first entry */
    GT_TASK_FORK = 2,
    GT_TASK_EXEC = 3,
    GT_TASK_THREAD_EXIT = 4, /* by its own doing, not by a signal or another thread's exit */
    GT_TASK_PROCESS_EXIT = 5,
};

struct gt_task {
    struct gt_header header;
    __u32 event;
    __u32 parent; /* for GT_TASK_FORK */
    char name[16];
};

/* A small record that did not fit in the ring waits in a queue, and the loader merges it in. */
union gt_spilled {
    struct gt_header header;
    struct gt_exit lost_exit;
    struct gt_loss loss;
    struct gt_task task;
};
