/* What the running kernel can do, found by trying it: versions say little after backports. */
#pragma once

#include <stdbool.h>

#include "base/error.h"

struct kernel_features {
    bool uprobe_multi; /* and its pid filter covers every thread */
    bool page_in;      /* sleepable uprobe programs */
    bool map_events;   /* assumed until opening them fails */
    /* The system call that kernel return probes make cannot be refused by a seccomp filter. */
    bool safe_seccomp;
};

/* Fails if the kernel cannot trace at all. `without` (GPUTRACE_WITHOUT, or NULL) lists features to
 * do without, such as "uprobe-multi,page-in". */
int kernel_features__detect(struct kernel_features *features, const char *without,
                            struct error *error);
/* Needs no privilege. */
bool kernel_features__seccomp_is_safe(void);
