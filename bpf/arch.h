/* Where each architecture keeps arguments, results and return addresses. */
#pragma once

#include "state.h"

#if defined(__TARGET_ARCH_x86)

/* What a call pushes: the distance from the stack pointer at entry to the stack arguments, and to
 * the stack pointer after the return. */
#define RETURN_SLOT_BYTES 8

static __always_inline void copy_argument_registers(const struct pt_regs *regs, __u64 *words)
{
    words[0] = regs->di;
    words[1] = regs->si;
    words[2] = regs->dx;
    words[3] = regs->cx;
    words[4] = regs->r8;
    words[5] = regs->r9;
}

static __always_inline __u64 returned_value(const struct pt_regs *regs)
{
    return regs->ax;
}

static __always_inline __u64 program_counter(const struct pt_regs *regs)
{
    return regs->ip;
}

/* At a function's entry, and at its return instructions. */
static __always_inline __u64 return_address(const struct pt_regs *regs)
{
    __u64 address;
    bpf_probe_read_user(&address, sizeof(address), (void *)regs->sp);
    return address;
}

static __always_inline __u64 thread_pointer(const struct task_struct *task)
{
    return task->thread.fsbase;
}

static __always_inline struct gt_registers unwind_registers(const struct pt_regs *regs)
{
    return (struct gt_registers){regs->ip, regs->sp, regs->bp};
}

#else

#define RETURN_SLOT_BYTES 0
#define ADDRESS_MASK 0xffffffffffffULL /* drops a pointer's authentication code */

static __always_inline void copy_argument_registers(const struct pt_regs *regs, __u64 *words)
{
#pragma unroll
    for (int i = 0; i < GT_ARGUMENT_REGISTERS; i++)
        words[i] = regs->regs[i];
}

static __always_inline __u64 returned_value(const struct pt_regs *regs)
{
    return regs->regs[0];
}

static __always_inline __u64 program_counter(const struct pt_regs *regs)
{
    return regs->pc;
}

static __always_inline __u64 return_address(const struct pt_regs *regs)
{
    return regs->regs[30] & ADDRESS_MASK;
}

static __always_inline __u64 thread_pointer(const struct task_struct *task)
{
    return task->thread.uw.tp_value;
}

static __always_inline struct gt_registers unwind_registers(const struct pt_regs *regs)
{
    return (struct gt_registers){regs->pc, regs->sp, regs->regs[29], regs->regs[30]};
}

#endif

/* As they were when the task last entered the kernel. */
static __always_inline struct gt_registers user_registers(struct task_struct *task)
{
    struct pt_regs regs;
    bpf_probe_read_kernel(&regs, sizeof(regs), (void *)bpf_task_pt_regs(task));
    return unwind_registers(&regs);
}
