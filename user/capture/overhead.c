#include "capture/overhead.h"

#include "base/units.h"

#define LOOK_NS (3 * NS_PER_S)
#define NAMED_FUNCTIONS 3
#define AVERAGED_PACES 8

/* Returns what each of the calls cost. */
static uint32_t charge(struct overhead *overhead, const struct gt_header *record, uint32_t probe,
                       uint64_t calls)
{
    while (overhead->usage.count <= probe)
        vec_push(&overhead->usage, (struct probe_usage){0});
    struct probe_usage *usage = &overhead->usage.items[probe];
    int64_t hot_ns = probe_registry__facts(overhead->registry, probe)->cost_ns;
    int64_t cost_ns = hot_ns + (usage->excess_ns > -hot_ns / 2 ? usage->excess_ns : -hot_ns / 2);
    usage->calls += calls;
    usage->cost_ns += calls * (uint64_t)cost_ns;
    overhead->latest_ns = record->time_ns;
    delay__add(&overhead->delay, record, calls * (uint64_t)cost_ns);
    return (uint32_t)cost_ns;
}

static void take_pace(struct overhead *overhead, struct probe_usage *usage,
                      const struct gt_pace *pace)
{
    usage->paces += usage->paces < AVERAGED_PACES;
    int64_t excess_ns = probe_costs__excess(overhead->costs, pace);
    usage->excess_ns += (int32_t)((excess_ns - usage->excess_ns) / usage->paces);
}

void overhead__take(struct overhead *overhead, const struct gt_header *record)
{
    struct latest_call *latest =
        &overhead->latest_calls[record->tid % ARRAY_SIZE(overhead->latest_calls)];
    const struct gt_entry *entry = (const void *)record;
    if (record->kind == GT_RECORD_ENTRY && !(record->flags & GT_ENTRY_BEFORE_ATTACH)) {
        *latest = (struct latest_call){entry->probe, charge(overhead, record, entry->probe, 1),
                                       entry->sequence, record->time_ns};
    } else if (record->kind == GT_RECORD_EXIT &&
               ((const struct gt_exit *)record)->sequence == latest->sequence) {
        struct probe_usage *usage = &overhead->usage.items[latest->probe];
        usage->timed_calls++;
        usage->timed_ns += record->time_ns - latest->time_ns;
    } else if (record->kind == GT_RECORD_PACE && record->time_ns == latest->time_ns) {
        take_pace(overhead, &overhead->usage.items[latest->probe], (const void *)record);
    } else if (record->kind == GT_RECORD_PAUSED_CALL) {
        charge(overhead, record, (uint32_t)((const struct gt_paused_call *)record)->probe,
               GT_CALLS_A_SAMPLE);
    } else if (record->kind == GT_RECORD_LOSS) {
        /* A dropped call takes the same traps, and is most likely one like the last. */
        delay__add(&overhead->delay, record,
                   ((const struct gt_loss *)record)->calls * latest->cost_ns);
    }
}

double overhead__recent_share(struct overhead *overhead, uint64_t now_ns)
{
    if (now_ns - overhead->looked_ns < LOOK_NS && overhead->looked_ns)
        return 0;
    uint64_t delay_ns = delay__ns(&overhead->delay);
    double share =
        (double)(delay_ns - overhead->looked_delay_ns) / (double)(now_ns - overhead->looked_ns);
    overhead->looked_ns = now_ns;
    overhead->looked_delay_ns = delay_ns;
    return share;
}

struct cost {
    uint32_t probe;
    uint64_t ns;
};

static int costliest_first(const void *a, const void *b)
{
    return COMPARE(((const struct cost *)b)->ns, ((const struct cost *)a)->ns);
}

void overhead__name_costliest(const struct overhead *overhead, struct buffer *names)
{
    VEC(struct cost) costs = {0};
    for (uint32_t probe = 1; probe < overhead->usage.count; probe++)
        vec_push(&costs, (struct cost){probe, overhead->usage.items[probe].cost_ns});
    vec_sort(&costs, costliest_first);
    for (size_t i = 0;
         i < costs.count && i < NAMED_FUNCTIONS && costs.items[i].ns > costs.items[0].ns / 10; i++)
        buffer__printf(names, "%s%.80s", names->size ? ", " : "",
                       probe_registry__facts(overhead->registry, costs.items[i].probe)->name);
    vec_free(&costs);
}

void overhead__free(struct overhead *overhead)
{
    vec_free(&overhead->usage);
    delay__free(&overhead->delay);
}
