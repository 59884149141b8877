#include "capture/counters.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <sched.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/diag.h"

#define HARDWARE(name, config)                           \
    {                                                    \
        name, PERF_TYPE_HARDWARE, PERF_COUNT_HW_##config \
    }
#define SOFTWARE(name, config)                           \
    {                                                    \
        name, PERF_TYPE_SOFTWARE, PERF_COUNT_SW_##config \
    }

static const struct {
    const char *name;
    uint32_t type;
    uint64_t config;
} events[] = {
    HARDWARE("cycles", CPU_CYCLES),
    HARDWARE("cpu-cycles", CPU_CYCLES),
    HARDWARE("instructions", INSTRUCTIONS),
    HARDWARE("cache-references", CACHE_REFERENCES),
    HARDWARE("cache-misses", CACHE_MISSES),
    HARDWARE("branches", BRANCH_INSTRUCTIONS),
    HARDWARE("branch-instructions", BRANCH_INSTRUCTIONS),
    HARDWARE("branch-misses", BRANCH_MISSES),
    HARDWARE("bus-cycles", BUS_CYCLES),
    HARDWARE("stalled-cycles-frontend", STALLED_CYCLES_FRONTEND),
    HARDWARE("stalled-cycles-backend", STALLED_CYCLES_BACKEND),
    HARDWARE("ref-cycles", REF_CPU_CYCLES),
    SOFTWARE("cpu-clock", CPU_CLOCK),
    SOFTWARE("task-clock", TASK_CLOCK),
    SOFTWARE("page-faults", PAGE_FAULTS),
    SOFTWARE("faults", PAGE_FAULTS),
    SOFTWARE("minor-faults", PAGE_FAULTS_MIN),
    SOFTWARE("major-faults", PAGE_FAULTS_MAJ),
    SOFTWARE("context-switches", CONTEXT_SWITCHES),
    SOFTWARE("cs", CONTEXT_SWITCHES),
    SOFTWARE("cpu-migrations", CPU_MIGRATIONS),
    SOFTWARE("migrations", CPU_MIGRATIONS),
    SOFTWARE("alignment-faults", ALIGNMENT_FAULTS),
    SOFTWARE("emulation-faults", EMULATION_FAULTS),
};

static int add_counter(struct counter_set *set, const char *name, struct error *error)
{
    for (size_t i = 0; i < set->count; i++)
        if (!strcmp(set->counters[i].name, name))
            return 0;
    for (size_t i = 0; i < ARRAY_SIZE(events); i++) {
        if (strcmp(events[i].name, name) != 0)
            continue;
        if (set->count == GT_MAX_COUNTERS)
            return error__set(error, -E2BIG, "at most %d counters at once", GT_MAX_COUNTERS);
        /* Hardware counts user mode only: the probes' own traps would swamp a short call. */
        bool user_only = events[i].type == PERF_TYPE_HARDWARE;
        set->counters[set->count++] = (struct counter){
            .name = xstrdup(name),
            .attributes = {.size = sizeof(struct perf_event_attr),
                           .type = events[i].type,
                           .config = events[i].config,
                           .pinned = 1,
                           .exclude_kernel = user_only,
                           .exclude_hv = user_only},
        };
        return 0;
    }
    return error__set(error, -EINVAL,
                      "unknown counter '%s'; use perf's names, such as cycles or page-faults",
                      name);
}

int counter_set__parse(struct counter_set *set, const char *list, struct error *error)
{
    if (!strcmp(list, "none"))
        return 0;
    int result = 0;
    char *names = xstrdup(list), *rest = names;
    for (char *name; !result && (name = strsep(&rest, ","));)
        result = add_counter(set, name, error);
    free(names);
    return result;
}

static int open_event(const struct counter *counter, int cpu)
{
    int event =
        (int)syscall(SYS_perf_event_open, &counter->attributes, -1, cpu, -1, PERF_FLAG_FD_CLOEXEC);
    if (event < 0)
        return -errno;
    /* A pinned event that found no free hardware counter opens, but reads as empty. */
    uint64_t value;
    if (read(event, &value, sizeof(value)) == sizeof(value))
        return event;
    close(event);
    return -EBUSY;
}

static const char *explain(int result)
{
    switch (result) {
    case -ENOENT:
    case -EOPNOTSUPP:
    case -EINVAL:
        return "no PMU here counts it, as is usual in a virtual machine";
    case -EACCES:
    case -EPERM:
        return "kernel.perf_event_paranoid or the container forbids it";
    case -EBUSY:
        return "the hardware counters are all in use";
    default:
        return strerror(-result);
    }
}

static int try_defaults(struct counter_set *set, const char *list)
{
    struct error unused;
    int result = counter_set__parse(set, list, &unused);
    for (size_t i = 0; i < set->count && result >= 0; i++) {
        result = open_event(&set->counters[i], sched_getcpu());
        if (result >= 0)
            close(result);
    }
    if (result < 0)
        counter_set__free(set);
    return result < 0 ? result : 0;
}

void counter_set__choose_default(struct counter_set *set)
{
    int result = try_defaults(set, "cycles,instructions");
    if (result)
        try_defaults(set, "task-clock,page-faults");
    set->is_default = true;
    set->fallback_reason = result ? explain(result) : NULL;
}

int counter_set__open(const struct counter_set *set, int map, fd_list *opened, struct error *error)
{
    int cpus = libbpf_num_possible_cpus();
    for (size_t i = 0; i < set->count; i++) {
        /* Where it fails, on an offline CPU or one kind of core, calls get unknown counts. */
        int working = 0, failure = -ENODEV;
        for (int cpu = 0; cpu < cpus; cpu++) {
            int event = open_event(&set->counters[i], cpu);
            uint32_t key = (uint32_t)(i * (size_t)cpus) + (uint32_t)cpu;
            if (event >= 0)
                vec_push(opened, event);
            int result = event < 0 ? event : bpf_map_update_elem(map, &key, &event, BPF_ANY);
            debug(DEBUG_COUNTERS, "%s on CPU %d: %d", set->counters[i].name, cpu, result);
            working += !result;
            failure = result && result != -ENODEV ? result : failure;
        }
        if (!working)
            return error__set(error, failure,
                              "cannot count %s: %s; choose others with -e, such as page-faults",
                              set->counters[i].name, explain(failure));
    }
    return 0;
}

void counter_set__free(struct counter_set *set)
{
    while (set->count)
        free(set->counters[--set->count].name);
}
