/* Upkeep of the open calls that BPF keeps by stack pointer. */
#pragma once

#include "base/table.h"
#include "capture/programs.h"

/* Deletes those of processes that have ended. Tells the stream of any that was left by an exception
 * or a tail call, which on an idle thread would otherwise look like a hang. `reported` remembers
 * those from one sweep to the next. */
void frames__sweep(struct programs *programs, struct table *reported);
void frames__report_left(struct programs *programs, pid_t pid, uint64_t sequence);
