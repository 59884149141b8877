/* Attaches a program to sites in a file: one uprobe_multi link for all, or a classic one each. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/alloc.h"

/* Debian 12's kernel headers and libbpf predate it. */
#define ATTACH_UPROBE_MULTI 48
#define UPROBE_PMU "/sys/bus/event_source/devices/uprobe"

typedef VEC(int) fd_list;
typedef VEC(uint64_t) offset_list;

struct uprobe_request {
    int program;
    const char *path;
    pid_t pid; /* 0: every process that maps the file */
    bool on_return;
    const uint64_t *offsets, *cookies;
    size_t count;
};

/* Returns a link or a negative errno. */
int uprobe_multi__create(const struct uprobe_request *request);

/* Appends the links, and the offsets whose instruction the kernel would not probe. Any other
 * failure returns a negative errno. */
int links__attach(const struct uprobe_request *request, bool use_multi, fd_list *links,
                  offset_list *refused);

/* Closing a link takes a tenth of a second, so a detached process that holds nothing else does it.
 * Empties the list. */
void links__close_detached(fd_list *links);
/* The same with a thread for each, for a few links whose breakpoints must all go now: the kernel
 * removes a link's breakpoints first, and then waits. */
void links__close_at_once(fd_list *links);
