/* The programs. Uprobes run the plan that their cookie selects; tracepoints keep the set of traced
 * processes and each thread's counters. Loops are bpf_loop callbacks, so that the verifier walks
 * each body once. The usual path avoids callbacks and helpers where it can: with the kernel's
 * mitigations on, each costs more than dozens of instructions. */
#include "callers.h"
#include "counters.h"
#include "pace.h"
#include "reads.h"
#include "ring.h"
#include "stack.h"
#include "tasks.h"

/* The kernel lends its tracing helpers only to programs that declare a GPL-compatible licence. */
char LICENSE[] SEC("license") = "Dual BSD/GPL";

static __always_inline const struct gt_plan *plan_of(__u64 cookie)
{
    __u32 probe = GT_COOKIE_PROBE(cookie);
    return bpf_map_lookup_elem(&gputrace_plans, &probe);
}

static __always_inline void locate_entry(struct pt_regs *regs, struct task_struct *task,
                                         const struct gt_plan *plan, struct entering *call)
{
    /* An inline probe is taken for a call from where it lies, so a leaf around it stays open. */
    call->is_inline = plan->is_inline;
    call->stack_pointer = regs->sp - plan->is_inline;
#if defined(__TARGET_ARCH_arm64)
    call->frame_pointer = regs->regs[29];
#endif
    if (plan->is_inline)
        call->return_address = program_counter(regs) + 1;
    call->trampoline = trampoline_of(task);
    classify_stack(task, call);
    if (call->is_own_stack) {
        if (mark_at(call->thread, call->thread->mark_count - 1)->stack_pointer)
            bpf_loop(MAX_MARKS, pop_left_mark, call, 0);
        bpf_loop(call->thread->frame_count, pop_left_frame, call, 0);
    }
}

/* Remembers the frame for the return. False if no return will be seen. */
static __always_inline bool keep_frame(struct task_struct *task, struct thread *thread,
                                       const struct gt_plan *plan, const struct gt_frame *frame)
{
    if (plan->returns == GT_RETURNS_RET) {
        struct gt_frame_key key = {frame->stack_pointer, thread->pid};
        if (!bpf_map_update_elem(&gputrace_frames, &key, frame, BPF_ANY))
            return true;
        COUNT_LOSS(frames);
        return false;
    }
    if (plan->returns != GT_RETURNS_KERNEL || thread->frame_count >= MAX_FRAMES ||
        task->utask->depth >= MAX_URETPROBE_DEPTH)
        return false;
    *frame_at(thread, thread->frame_count++) = *frame;
    return true;
}

/* A dropped call's return must find neither its own frame nor an older one in the same place. */
static __always_inline void forget_frame(struct thread *thread, const struct gt_plan *plan,
                                         const struct entering *call, bool was_kept)
{
    struct gt_frame_key key = {call->stack_pointer, thread->pid};
    if (plan->returns == GT_RETURNS_RET)
        bpf_map_delete_elem(&gputrace_frames, &key);
    else if (was_kept)
        frame_at(thread, thread->frame_count - 1)->sequence = 0;
}

static __always_inline bool send_draft(struct thread *thread, struct scratch *scratch, __u64 fill)
{
    __u64 size = scratch->size;
    OPAQUE(size);
    if (size > sizeof(scratch->bytes))
        return false;
    scratch->header.size = size;
    scratch->header.pid = thread->pid;
    scratch->header.tid = thread->tid;
    return ring_put(scratch->bytes, size, fill);
}

static __always_inline void draft_entry(const struct entering *call, struct reading *reading,
                                        __u32 probe, bool has_stack_words)
{
    struct scratch *scratch = reading->scratch;
    __u8 flags = has_stack_words ? 0 : GT_ENTRY_NO_STACK_WORDS;
    flags |= call->is_own_stack ? 0 : GT_ENTRY_OTHER_STACK;
    flags |= call->return_address == call->trampoline ? GT_ENTRY_CHAINED : 0;
    scratch->entry = (struct gt_entry){
        .header = {.kind = GT_RECORD_ENTRY, .flags = flags},
        .sequence = ++call->thread->last_sequence,
        .stack_pointer = call->stack_pointer,
        .return_address = call->return_address,
        .probe = probe,
        .stack_above = call->above >> 32 ? ~0U : call->above,
    };
    scratch->frame.sequence = scratch->entry.sequence;
    scratch->frame.stack_pointer = call->stack_pointer;
    scratch->frame.return_address = call->return_address;
    scratch->frame.probe = probe;
    scratch->frame.tid = call->thread->tid;
    scratch->frame.has_exit_reads = reading->plan->exit_read_count;

    scratch->size =
        sizeof(struct gt_entry) + counter_bytes() + reading->plan->word_count * sizeof(__u64);
    bpf_loop(reading->plan->entry_read_count, run_entry_read, reading, 0);
    bpf_loop(reading->plan->exit_read_count, prepare_exit_read, reading, 0);
}

SEC("uprobe")
int gputrace_enter(struct pt_regs *regs)
{
    __u64 cookie = bpf_get_attach_cookie(regs);
    struct task_struct *task = bpf_get_current_task_btf();
    struct thread *thread = traced_thread(task, cookie, true);
    if (!thread || is_repeated_hit(thread, cookie, regs))
        return 0;
    if (thread->pid != gputrace_config.tracer_pid && !owner_may_debug(task)) {
        COUNT_LOSS(denied);
        return 0;
    }
    __u64 begun_ns = pace_begin(thread);
    struct reading reading = {scratch_of(task), plan_of(cookie)};
    struct scratch *scratch = reading.scratch;
    const struct gt_plan *plan = reading.plan;
    if (!scratch || !plan) {
        lose_call(thread, true);
        COUNT_LOSS(no_memory);
        return 0;
    }
    struct entering call = {.thread = thread};
    bool has_stack_words = fetch_words(regs, plan, scratch, &call.return_address);
    pace_end(thread, begun_ns);
    /* A thread's first call also allocates. */
    __u64 stretch_ns = thread->is_announced ? thread->stretch_ns : 0;
    thread->stretch_ns = 0;
    if (!thread->is_announced)
        emit_task_event(task, GT_TASK_FIRST_CALL, thread->pid, thread->tid, 0);
    thread->is_announced = true;

    locate_entry(regs, task, plan, &call);
    if (gputrace_paused || plan->is_off) {
        forget_frame(thread, plan, &call, false);
        if (!plan->is_off)
            count_paused_call(thread, GT_COOKIE_PROBE(cookie));
        return 0;
    }
    bool has_exit = false, is_sent = false;
    __u64 fill = ring_fill(), stack_ns = 0;
    if (ring_admits_entry(thread, fill)) {
        reading = (struct reading){scratch, plan};
        draft_entry(&call, &reading, GT_COOKIE_PROBE(cookie), has_stack_words);
        if (gputrace_config.takes_stacks) {
            stack_ns = bpf_ktime_get_ns();
            send_stack(regs, &call);
            stack_ns = bpf_ktime_get_ns() - stack_ns;
        }
        has_exit = keep_frame(task, thread, plan, &scratch->frame);
        scratch->header.flags |= has_exit ? 0 : GT_ENTRY_NO_EXIT;
        /* Last, so that the call is not charged for the work above. */
        stamp(task, thread, &scratch->header, (__u64 *)(&scratch->entry + 1));
        is_sent = send_draft(thread, scratch, fill);
    }
    if (!is_sent) {
        forget_frame(thread, plan, &call, has_exit);
        lose_call(thread, !plan->is_uncounted);
    } else if (stretch_ns) {
        send_pace(&scratch->header, stretch_ns, stack_ns);
    }
    if (call.is_own_stack && has_exit)
        push_mark(&call, program_counter(regs));
    return 0;
}

/* Runs before gputrace_enter on the same site, and only brings in the pages that it will read.
 * It is apart because a program that can sleep cannot read counters. */
SEC("uprobe.s")
int gputrace_pagein(struct pt_regs *regs)
{
    __u64 cookie = bpf_get_attach_cookie(regs);
    struct task_struct *task = bpf_get_current_task_btf();
    struct thread *thread = traced_thread(task, cookie, false);
    if (!thread || !owner_may_debug(task))
        return 0;
    __u64 begun_ns = pace_begin(thread);
    struct scratch *scratch = scratch_of(task);
    const struct gt_plan *plan = plan_of(cookie);
    if (!scratch || !plan)
        return 0;
    struct reading reading = {scratch, plan};
    __u64 returns_to;
    fetch_words(regs, plan, scratch, &returns_to);
    pace_end(thread, begun_ns);
    bpf_loop(plan->entry_read_count, page_in_read, &reading, 0);
    return 0;
}

static __always_inline bool send_exit_with_reads(struct task_struct *task, struct thread *thread,
                                                 const struct gt_plan *plan,
                                                 const struct gt_frame *frame, __u64 value)
{
    struct scratch *scratch = scratch_of(task);
    if (!scratch)
        return false;
    scratch->exit = (struct gt_exit){{.kind = GT_RECORD_EXIT}, frame->sequence, value};
    stamp(task, thread, &scratch->header, (__u64 *)(&scratch->exit + 1));
    scratch->size = sizeof(struct gt_exit) + counter_bytes();
    struct reading reading = {scratch, plan, frame};
    bpf_loop(plan->exit_read_count, run_exit_read, &reading, 0);
    return send_draft(thread, scratch, 0);
}

static __always_inline bool send_bare_exit(struct task_struct *task, struct thread *thread,
                                           const struct gt_frame *frame, __u64 value)
{
    __u32 size = sizeof(struct gt_exit) + counter_bytes();
    thread->exit = (struct gt_exit){
        {size, GT_RECORD_EXIT, .pid = thread->pid, .tid = thread->tid}, frame->sequence, value};
    stamp(task, thread, &thread->exit.header, thread->exit_totals);
    return ring_put(&thread->exit, size, 0);
}

static __always_inline void send_exit(struct pt_regs *regs, struct task_struct *task,
                                      struct thread *thread, const struct gt_frame *frame)
{
    pop_returned_mark(thread, frame->stack_pointer);
    if (!frame->sequence)
        return;
    const struct gt_plan *plan = NULL;
    if (frame->has_exit_reads || gputrace_has_plans_off) {
        plan = plan_of(frame->probe);
        if (!plan || plan->is_off)
            return;
    }
    if (!(plan ? send_exit_with_reads(task, thread, plan, frame, returned_value(regs))
               : send_bare_exit(task, thread, frame, returned_value(regs))))
        lose_exit(thread, frame->sequence);
}

/* A kernel return probe: the function has returned. */
SEC("uretprobe")
int gputrace_return(struct pt_regs *regs)
{
    __u64 cookie = bpf_get_attach_cookie(regs);
    struct task_struct *task = bpf_get_current_task_btf();
    struct thread *thread = bpf_task_storage_get(&gputrace_thread, task, 0, 0);
    if (gputrace_stopped || !thread || !link_serves(cookie, thread->pid, thread->has_own_links))
        return 0;
    struct returning call = {thread, regs->sp - RETURN_SLOT_BYTES, GT_COOKIE_PROBE(cookie)};
    const struct gt_frame *frame = take_frame(&call);
    if (frame)
        send_exit(regs, task, thread, frame);
    return 0;
}

/* A probe on a return instruction. It ends the call that entered with this stack pointer, whichever
 * function the instruction is in and whichever thread the call began on. */
SEC("uprobe")
int gputrace_ret(struct pt_regs *regs)
{
    struct task_struct *task = bpf_get_current_task_btf();
    struct thread *thread = traced_thread(task, bpf_get_attach_cookie(regs), false);
    if (!thread)
        return 0;
    struct gt_frame_key key = {regs->sp, thread->pid};
    struct gt_frame *frame = bpf_map_lookup_elem(&gputrace_frames, &key);
    if (!frame)
        return 0;
    /* Otherwise the frame is left over from a call that never returned. */
    __u64 address = return_address(regs);
    if (address != frame->return_address && address != trampoline_of(task))
        return 0;
    send_exit(regs, task, thread, frame);
    bpf_map_delete_elem(&gputrace_frames, &key);
    return 0;
}

SEC("tp_btf/sched_switch")
int gputrace_switch(__u64 *arguments)
{
    struct thread *leaving = bpf_task_storage_get(&gputrace_thread, (void *)arguments[1], 0, 0);
    struct thread *coming = bpf_task_storage_get(&gputrace_thread, (void *)arguments[2], 0, 0);
    if (!leaving) {
        OPAQUE(coming); /* or the compiler ORs the pointers, which older verifiers refuse */
        if (!coming)
            return 0;
    }
    __u64 now[GT_MAX_EVENT_SLOTS] = {}, now_ns = bpf_ktime_get_ns();
    bool valid = read_cpu_counters(now);
    if (leaving)
        counters_switch_out((void *)arguments[1], leaving, now, now_ns, valid);
    if (coming)
        counters_switch_in(coming, now, now_ns, valid);
    return 0;
}

/* A sampling event overflowed. The context starts with the interrupted registers. */
SEC("perf_event")
int gputrace_sample(struct pt_regs *regs)
{
    struct task_struct *task = bpf_get_current_task_btf();
    __u32 pid = visible_pid(task);
    if (gputrace_stopped || gputrace_paused || !bpf_map_lookup_elem(&gputrace_traced, &pid) ||
        !owner_may_debug(task))
        return 0;
    struct gt_sample sample = {.address = user_registers(task).pc};
    set_header(&sample.header, GT_RECORD_SAMPLE, sizeof(sample), pid, visible_tid(task));
    sample.header.flags = (__s64)program_counter(regs) < 0 ? GT_SAMPLE_IN_KERNEL : 0;
    __u64 fill = ring_fill();
    if (fill > gputrace_config.ring_bytes / 2 || !ring_put(&sample, sizeof(sample), fill))
        COUNT_LOSS(samples);
    return 0;
}

/* /proc gives a blocked thread's pc and stack pointer, but unwinding also needs these. */
SEC("iter/task")
int gputrace_regs(struct bpf_iter__task *step)
{
    struct task_struct *task = step->task;
    if (!task)
        return 0;
    struct gt_thread_registers thread = {visible_pid(task), visible_tid(task)};
    if (!bpf_map_lookup_elem(&gputrace_traced, &thread.pid))
        return 0;
    thread.registers = user_registers(task);
    struct return_instance *open = BPF_CORE_READ(task, utask, return_instances);
#pragma unroll
    for (int i = 0; i < GT_MAX_REPLACED_RETURNS; i++) {
        thread.replaced[i].stack_pointer = BPF_CORE_READ(open, stack);
        thread.replaced[i].return_address = BPF_CORE_READ(open, orig_ret_vaddr);
        open = BPF_CORE_READ(open, next);
    }
    bpf_seq_write(step->meta->seq, &thread, sizeof(thread));
    return 0;
}

SEC("tp_btf/sched_process_fork")
int gputrace_fork(__u64 *arguments)
{
    struct task_struct *parent = (void *)arguments[0], *child = (void *)arguments[1];
    if (child->pid != child->tgid || gputrace_stopped)
        return 0;
    __u32 parent_pid = visible_pid(parent), pid = visible_pid(child);
    bpf_map_delete_elem(&gputrace_ended, &pid);
    if (gputrace_config.follow_children && bpf_map_lookup_elem(&gputrace_traced, &parent_pid) &&
        add_process(pid, parent_pid, child->mm == parent->mm))
        emit_task_event(child, GT_TASK_FORK, pid, pid, parent_pid);
    return 0;
}

SEC("tp_btf/sched_process_exec")
int gputrace_exec(__u64 *arguments)
{
    struct task_struct *task = (void *)arguments[0];
    __u32 pid = visible_pid(task);
    struct gt_process *process = bpf_map_lookup_elem(&gputrace_traced, &pid);
    if (gputrace_stopped || !process)
        return 0;
    if ((int)arguments[1] != task->pid)
        process->leader_changes++;
    struct thread *thread = bpf_task_storage_get(&gputrace_thread, task, 0, 0);
    if (thread && thread->is_losing)
        emit_thread_loss(thread);
    bpf_task_storage_delete(&gputrace_thread, task);
    emit_task_event(task, GT_TASK_EXEC, pid, pid, 0);
    return 0;
}

SEC("tp_btf/sched_process_exit")
int gputrace_exit(__u64 *arguments)
{
    struct task_struct *task = (void *)arguments[0];
    struct thread *thread = bpf_task_storage_get(&gputrace_thread, task, 0, 0);
    if (thread && !gputrace_stopped) {
        if (thread->is_losing)
            emit_thread_loss(thread);
        if (!(task->flags & PF_SIGNALED))
            emit_task_event(task, GT_TASK_THREAD_EXIT, thread->pid, thread->tid, 0);
    }
    bool others_live = task->signal->live.counter;
    if (others_live && (task->pid != task->tgid || (task->signal->flags & SIGNAL_GROUP_EXIT) ||
                        (task->flags & PF_SIGNALED)))
        return 0;
    __u32 pid = visible_pid(task);
    struct gt_process *process = bpf_map_lookup_elem(&gputrace_traced, &pid);
    if (process && others_live)
        process->leader_changes++;
    if (!process || others_live)
        return 0;
    process->end_ns = bpf_ktime_get_ns();
    bpf_map_update_elem(&gputrace_ended, &pid, process, BPF_ANY);
    /* The last threads can get here together, and only one of them deletes. */
    if (!bpf_map_delete_elem(&gputrace_traced, &pid) && !gputrace_stopped)
        emit_task_event(task, GT_TASK_PROCESS_EXIT, pid, pid, 0);
    return 0;
}

static long take_inode(struct task_struct *task, struct vm_area_struct *mapping, void *unused)
{
    gputrace_found_inode = (__u64)BPF_CORE_READ(mapping, vm_file, f_inode);
    return 0;
}

/* Run by the loader on an address of its own. Uprobes belong to the inode underneath any overlay,
 * which stat does not reveal; two links on it would report each call twice. */
SEC("raw_tp")
int gputrace_inode(__u64 *arguments)
{
    return (int)bpf_find_vma(bpf_get_current_task_btf(), arguments[0], take_inode, NULL, 0);
}
