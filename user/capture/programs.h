/* The loaded BPF programs, and the loader's side of their maps. */
#pragma once

#include "abi.h"
#include "capture/features.h"
#include "capture/links.h"
#include "capture/procfs.h"

/* For a probe that was already running when a flag was set. */
#define PROBE_SETTLE_US 2000

struct programs;

/* In the order to attach them. Returns come first, so that no entry goes without one; and the
 * kernel runs a site's programs last attached first. */
enum probe_program {
    PROGRAM_KERNEL_RETURN,
    PROGRAM_RET,
    PROGRAM_ENTER,
    PROGRAM_PAGE_IN,
    PROBE_PROGRAMS,
};

enum program_map {
    MAP_RING,
    MAP_SPILL,
    MAP_PLANS,
    MAP_TRACED,
    MAP_ENDED,
    MAP_FRAMES,
    MAP_EVENTS,
};

/* Loads everything and attaches the tracepoints. Fills in the config's namespace, pid and CPUs. */
int programs__load(struct programs **loaded, struct gt_config config,
                   const struct kernel_features *features, struct error *error);
void programs__free(struct programs *programs);

/* -1 for a program that this kernel cannot run. */
int programs__fd(const struct programs *programs, enum probe_program program);
int programs__map(const struct programs *programs, enum program_map map);
/* From now on no probe records anything. Safe in a signal handler. */
void programs__stop(struct programs *programs);
/* Set it before waiting on the ring; BPF clears it when it wakes the reader. */
volatile bool *programs__reader_sleeps(struct programs *programs);
/* Changes whenever a record is spilled. */
const volatile __u64 *programs__spill_count(const struct programs *programs);
/* Sends a small record of the loader's the way of BPF's spilled ones, so that it takes its place
 * among the ring's by its time. Frees `record`. */
void programs__spill(struct programs *programs, struct buffer *record);
/* No call enters while it is set. */
void programs__pause(struct programs *programs, bool is_paused);
/* Call it before setting a plan's is_off. */
void programs__expect_plans_off(struct programs *programs);
int programs__sampler(const struct programs *programs);
/* Appends a gt_thread_registers for each thread of each traced process. */
void programs__read_registers(struct programs *programs, struct buffer *threads);
struct gt_losses programs__losses(const struct programs *programs);

/* Names the inode that a uprobe on this file would belong to, for as long as the file is open.
 * 0 if unknown. */
uint64_t programs__identify_file(struct programs *programs, int fd);

bool programs__get_process(const struct programs *programs, pid_t pid, struct gt_process *process);
/* Returns 0 or a negative errno. */
int programs__set_process(struct programs *programs, pid_t pid, const struct gt_process *process,
                          bool is_new);
void programs__remove_process(struct programs *programs, pid_t pid);
/* When a traced process ended, or 0 if no such one did lately. */
uint64_t programs__process_end(const struct programs *programs, pid_t pid);
/* See gt_process; also for one that has ended. */
bool programs__was_spawned(const struct programs *programs, pid_t pid);

void programs__list_processes(const struct programs *programs, pid_list *pids);
