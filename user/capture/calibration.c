#include "capture/calibration.h"

#include <bpf/bpf.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/diag.h"
#include "base/units.h"
#include "capture/probe_set.h"
#include "capture/ring.h"

#define ROUNDS 9
#define CALLS_A_ROUND 12 /* few enough for the smallest ring */
#define WARMING_CALLS 4
#define READS 4
#define STUB_BYTES 16
/* A probe that took longer than these was most likely interrupted. */
#define COLDEST_STRETCHES 24 /* times the hot one */
#define LONGEST_STACK_NS 200000

/* Both return after one instruction. */
#ifdef __x86_64__
static const unsigned char emulated_stub[] = {0xeb, 0x00, 0xc3}; /* jmp to the next */
static const unsigned char stepped_stub[] = {0x89, 0xc0, 0xc3};  /* mov %eax, %eax */
#define RET_OFFSET 2
#else
static const unsigned char emulated_stub[] = {0x01, 0x00, 0x00, 0x14, 0xc0, 0x03, 0x5f, 0xd6};
static const unsigned char stepped_stub[] = {0xe0, 0x03, 0x00, 0xaa, 0xc0, 0x03, 0x5f, 0xd6};
#define RET_OFFSET 4
#endif

enum trial {
    ENTRY_ALONE,
    WITH_KERNEL_RETURN,
    WITH_RET,
    STEPPED,
    WITH_READS,
    WITH_PAGE_IN,
    TRIALS,
};

static const enum gt_returns trial_returns[TRIALS] = {
    [WITH_KERNEL_RETURN] = GT_RETURNS_KERNEL, [WITH_RET] = GT_RETURNS_RET};

struct bench {
    const char *code;
    struct ring *ring;
    uint64_t times[TRIALS][ROUNDS], stretches[ROUNDS], stacks[ROUNDS];
    struct gt_pace pace_sum;
    uint64_t paces;
};

/* Past every number that a real probe can have. */
static uint32_t probe_of(enum trial trial)
{
    return MAX_PROBES + trial;
}

/* In a file of its own, because links on one file slow each other down. */
static int write_stubs(void)
{
    unsigned char code[TRIALS][STUB_BYTES] = {0};
    for (int trial = 0; trial < TRIALS; trial++)
        memcpy(code[trial], trial == STEPPED ? stepped_stub : emulated_stub, sizeof(emulated_stub));
    int fd = memfd_create("gputrace-calibration", MFD_CLOEXEC);
    if (fd >= 0 && write(fd, code, sizeof(code)) != sizeof(code)) {
        close(fd);
        return -1;
    }
    return fd;
}

static int put_plan(struct programs *programs, enum trial trial)
{
    struct gt_plan plan = {.returns = trial_returns[trial], .is_uncounted = true, .word_count = 4};
    plan.entry_read_count = trial >= WITH_READS ? READS : 0;
    for (int i = 0; i < READS; i++)
        plan.entry_reads[i].max_bytes = sizeof(uint64_t);
    uint32_t probe = probe_of(trial);
    return bpf_map_update_elem(programs__map(programs, MAP_PLANS), &probe, &plan, BPF_ANY);
}

static bool is_used_by(enum probe_program program, enum trial trial, const struct session *session)
{
    /* This process may have a seccomp filter too. */
    if (program == PROGRAM_KERNEL_RETURN)
        return trial == WITH_KERNEL_RETURN &&
               (session->features.safe_seccomp || procfs__status_number(getpid(), "Seccomp") <= 0);
    return program == PROGRAM_ENTER || (program == PROGRAM_RET && trial == WITH_RET) ||
           (program == PROGRAM_PAGE_IN && trial == WITH_PAGE_IN && session->features.page_in);
}

static int link_stubs(struct session *session, int fd, fd_list *links)
{
    char path[64];
    snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
    offset_list refused = {0};
    int result = 0;
    for (int program = 0; program < PROBE_PROGRAMS && !result; program++) {
        uint64_t offsets[TRIALS], cookies[TRIALS];
        struct uprobe_request request = {programs__fd(session->programs, program),
                                         path,
                                         0,
                                         program == PROGRAM_KERNEL_RETURN,
                                         offsets,
                                         cookies,
                                         0};
        for (int trial = 0; trial < TRIALS; trial++) {
            offsets[request.count] =
                (uint64_t)trial * STUB_BYTES + (program == PROGRAM_RET ? RET_OFFSET : 0);
            cookies[request.count] = GT_COOKIE(probe_of(trial), 0, getpid());
            request.count += is_used_by(program, trial, session);
        }
        result = links__attach(&request, session->features.uprobe_multi, links, &refused);
    }
    result = result || refused.count;
    vec_free(&refused);
    return result;
}

static void take_record(void *context, const struct gt_header *record)
{
    struct bench *bench = context;
    const struct gt_pace *pace = (const void *)record;
    if (record->kind != GT_RECORD_PACE)
        return;
    bench->pace_sum.stretch_ns += pace->stretch_ns;
    bench->pace_sum.stack_ns += pace->stack_ns;
    bench->paces++;
}

/* Returns the mean of the paces that were in the ring. */
static struct gt_pace drain(struct bench *bench)
{
    bench->pace_sum = (struct gt_pace){0};
    bench->paces = 0;
    ring__drain(bench->ring, (struct record_sink){take_record, bench}, UINT_MAX);
    uint64_t count = bench->paces ? bench->paces : 1;
    return (struct gt_pace){.stretch_ns = bench->pace_sum.stretch_ns / count,
                            .stack_ns = bench->pace_sum.stack_ns / count};
}

/* On a thread of its own, so that the state which BPF keeps for it goes when it ends. */
static void *run_trials(void *context)
{
    struct bench *bench = context;
    uint64_t argument = 0;
    for (int round = 0; round < ROUNDS; round++) {
        for (int trial = 0; trial < TRIALS; trial++) {
            void (*stub)(void *) = (void (*)(void *))(bench->code + (size_t)trial * STUB_BYTES);
            for (int call = 0; call < WARMING_CALLS; call++)
                stub(&argument);
            drain(bench);
            uint64_t start_ns = clock_ns(CLOCK_MONOTONIC);
            for (int call = 0; call < CALLS_A_ROUND; call++)
                stub(&argument);
            bench->times[trial][round] = (clock_ns(CLOCK_MONOTONIC) - start_ns) / CALLS_A_ROUND;
            struct gt_pace pace = drain(bench);
            if (trial == WITH_KERNEL_RETURN) {
                bench->stretches[round] = pace.stretch_ns;
                bench->stacks[round] = pace.stack_ns;
            }
        }
    }
    return NULL;
}

static int compare_times(const void *a, const void *b)
{
    return COMPARE(*(const uint64_t *)a, *(const uint64_t *)b);
}

static uint32_t median(uint64_t times[ROUNDS])
{
    qsort(times, ROUNDS, sizeof(*times), compare_times);
    return (uint32_t)times[ROUNDS / 2];
}

static uint32_t excess(struct bench *bench, enum trial trial, enum trial over)
{
    uint32_t more = median(bench->times[trial]), less = median(bench->times[over]);
    return more > less ? more - less : 0;
}

void probe_costs__measure(struct probe_costs *costs, struct session *session, struct ring *ring,
                          fd_list *links)
{
    *costs = (struct probe_costs){0};
    int fd = write_stubs();
    void *code = mmap(NULL, (size_t)TRIALS * STUB_BYTES, PROT_READ | PROT_EXEC, MAP_PRIVATE, fd, 0);
    bool is_ready =
        code != MAP_FAILED && !link_stubs(session, fd, links) &&
        !programs__set_process(session->programs, getpid(), &(struct gt_process){0}, true);
    for (int trial = 0; trial < TRIALS; trial++)
        is_ready = is_ready && !put_plan(session->programs, trial);
    struct bench bench = {.code = code, .ring = ring};
    pthread_t thread;
    if (is_ready && !pthread_create(&thread, NULL, run_trials, &bench) &&
        !pthread_join(thread, NULL))
        *costs =
            (struct probe_costs){.is_measured = true,
                                 .entry = median(bench.times[ENTRY_ALONE]),
                                 .stretch = median(bench.stretches),
                                 .stack = median(bench.stacks),
                                 .step = excess(&bench, STEPPED, ENTRY_ALONE),
                                 .kernel_return = excess(&bench, WITH_KERNEL_RETURN, ENTRY_ALONE),
                                 .ret = excess(&bench, WITH_RET, ENTRY_ALONE),
                                 .read = excess(&bench, WITH_READS, ENTRY_ALONE) / READS,
                                 .page_in = excess(&bench, WITH_PAGE_IN, WITH_READS)};
    debug(DEBUG_BPF,
          "ns for an entry %u, a step %u, a kernel return %u, a ret %u, a read %u, paging in %u, "
          "the stretch %u",
          costs->entry, costs->step, costs->kernel_return, costs->ret, costs->read, costs->page_in,
          costs->stretch);

    programs__remove_process(session->programs, getpid());
    for (int trial = 0; trial < TRIALS; trial++)
        bpf_map_delete_elem(programs__map(session->programs, MAP_PLANS),
                            &(uint32_t){probe_of(trial)});
    drain(&bench);
    if (code != MAP_FAILED)
        munmap(code, (size_t)TRIALS * STUB_BYTES);
    if (fd >= 0)
        close(fd);
}

uint32_t probe_costs__of(const struct probe_costs *costs, const struct chosen_function *chosen)
{
    const struct gt_plan *plan = &chosen->plan.bpf;
    uint32_t cost = costs->entry + (chosen->sites.entry_is_emulated ? 0 : costs->step) +
                    costs->read * (plan->entry_read_count + plan->exit_read_count) +
                    (chosen->plan.needs_page_in ? costs->page_in : 0);
    if (plan->returns == GT_RETURNS_KERNEL)
        return cost + costs->kernel_return;
    return cost + (plan->returns == GT_RETURNS_RET && chosen->sites.returns.count ? costs->ret : 0);
}

/* Traps and programs slow down as the stretch does. A single step is mostly the processor's own
 * work, and is left as it is. */
int64_t probe_costs__excess(const struct probe_costs *costs, const struct gt_pace *pace)
{
    int64_t hot = costs->stretch, coldest = COLDEST_STRETCHES * hot;
    int64_t stretch = pace->stretch_ns < (uint64_t)coldest ? (int64_t)pace->stretch_ns : coldest;
    int64_t stack = pace->stack_ns < LONGEST_STACK_NS ? (int64_t)pace->stack_ns : LONGEST_STACK_NS;
    int64_t scaled = (int64_t)costs->entry + costs->kernel_return - costs->stack;
    return (hot ? (stretch - hot) * scaled / hot : 0) + stack - costs->stack;
}
