/* Which kernel a handle or a host stub stands for. */
#pragma once

#include "base/arena.h"
#include "trace/bounds.h"
#include "trace/work.h"

/* Shared by all processes. */
struct kernel_names {
    struct bounds *bounds;
    struct name_table by_name;
    struct arena arena;
    struct kernel *other;
    uint64_t unnamed;
};

/* One process's. */
struct kernels {
    struct kernel_names *names;
    struct table by_handle;
};

/* These two carry out the call's role of that name. */
void kernels__name(struct kernels *kernels, const struct call *call);
void kernels__set_block(struct kernels *kernels, const struct call *call);
/* Sets the work's kernel, grid and block. */
void kernels__describe_launch(struct kernels *kernels, const struct call *call, struct work *work);
void kernels__retain(struct kernels *kernels, uint64_t address);
void kernels__release(struct kernels *kernels, uint64_t address);
void kernels__free(struct kernels *kernels);
void kernel_names__free(struct kernel_names *names);
