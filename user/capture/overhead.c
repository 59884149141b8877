#include "capture/overhead.h"

#include "base/units.h"

#define SPAN_NS (10 * NS_PER_MS)
#define LOOK_NS (3 * NS_PER_S)
#define NAMED_FUNCTIONS 3
#define AVERAGED_PACES 8
#define TELLING_CALLS 8
/* The estimate leaves out what the probes do to the program's own caches and scheduling. */
#define SAFE_SHARE 0.6
/* A burst may spend this long's allowance at once, as a program's start-up does. */
#define BURST_NS ((double)NS_PER_S)

static struct payer *payer_of(struct overhead *overhead, const struct gt_header *record)
{
    return &overhead->payers[record->tid % ARRAY_SIZE(overhead->payers)];
}

static void pay(struct overhead *overhead, struct payer *payer, uint64_t time_ns, uint64_t cost_ns)
{
    if (time_ns >= overhead->span_start_ns + SPAN_NS) {
        overhead->delay_ns += overhead->span_delay_ns;
        overhead->span_delay_ns = 0;
        overhead->span_start_ns = time_ns;
        for (size_t i = 0; i < ARRAY_SIZE(overhead->payers); i++)
            overhead->payers[i].paid_ns = 0;
    }
    payer->paid_ns += cost_ns;
    if (payer->paid_ns > overhead->span_delay_ns)
        overhead->span_delay_ns = payer->paid_ns;
}

static uint32_t cost_of_a_call(const struct overhead *overhead, uint32_t probe)
{
    int64_t hot_ns = probe_registry__facts(overhead->registry, probe)->cost_ns;
    int64_t cost_ns = hot_ns + overhead->usage.items[probe].excess_ns;
    return (uint32_t)(cost_ns > hot_ns / 2 ? cost_ns : hot_ns / 2);
}

static void take_pace(struct overhead *overhead, struct probe_usage *usage,
                      const struct gt_pace *pace)
{
    usage->paces += usage->paces < AVERAGED_PACES;
    int64_t excess_ns = probe_costs__excess(overhead->costs, pace);
    usage->excess_ns += (int32_t)((excess_ns - usage->excess_ns) / usage->paces);
}

static void take_entry(struct overhead *overhead, const struct gt_entry *entry)
{
    while (overhead->usage.count <= entry->probe)
        vec_push(&overhead->usage, (struct probe_usage){0});
    struct payer *payer = payer_of(overhead, &entry->header);
    struct probe_usage *usage = &overhead->usage.items[entry->probe];
    payer->last_cost_ns = cost_of_a_call(overhead, entry->probe);
    payer->open_probe = entry->probe;
    payer->open_sequence = entry->sequence;
    payer->open_since_ns = entry->header.time_ns;
    usage->cost_ns += payer->last_cost_ns;
    pay(overhead, payer, entry->header.time_ns, payer->last_cost_ns);
    if (entry->header.time_ns >= overhead->ignored_until_ns) {
        usage->recent_calls++;
        usage->recent_cost_ns += payer->last_cost_ns;
    } else {
        overhead->charged_ns = overhead__delay_ns(overhead);
    }
}

void overhead__take(struct overhead *overhead, const struct gt_header *record)
{
    struct payer *payer = payer_of(overhead, record);
    if (record->kind == GT_RECORD_ENTRY && !(record->flags & GT_ENTRY_BEFORE_ATTACH)) {
        take_entry(overhead, (const void *)record);
    } else if (record->kind == GT_RECORD_EXIT &&
               ((const struct gt_exit *)record)->sequence == payer->open_sequence) {
        struct probe_usage *usage = &overhead->usage.items[payer->open_probe];
        usage->timed_calls++;
        usage->timed_ns += record->time_ns - payer->open_since_ns;
    } else if (record->kind == GT_RECORD_PACE && record->time_ns == payer->open_since_ns) {
        take_pace(overhead, &overhead->usage.items[payer->open_probe], (const void *)record);
    } else if (record->kind == GT_RECORD_LOSS) {
        /* A dropped call takes the same traps, and is most likely one like the last. */
        pay(overhead, payer, record->time_ns,
            ((const struct gt_loss *)record)->calls * payer->last_cost_ns);
    }
}

uint64_t overhead__delay_ns(const struct overhead *overhead)
{
    return overhead->delay_ns + overhead->span_delay_ns;
}

double overhead__recent_share(struct overhead *overhead, uint64_t now_ns)
{
    if (now_ns - overhead->looked_ns < LOOK_NS && overhead->looked_ns)
        return 0;
    uint64_t delay_ns = overhead__delay_ns(overhead);
    double share =
        (double)(delay_ns - overhead->looked_delay_ns) / (double)(now_ns - overhead->looked_ns);
    overhead->looked_ns = now_ns;
    overhead->looked_delay_ns = delay_ns;
    return share;
}

struct ranked {
    uint32_t probe;
    bool is_first;
    double weight, cost_ns;
};

typedef VEC(struct ranked) ranking;

static int heaviest_first(const void *left, const void *right)
{
    const struct ranked *a = left, *b = right;
    return a->is_first != b->is_first ? COMPARE(b->is_first, a->is_first)
                                      : COMPARE(b->weight, a->weight);
}

void overhead__name_costliest(const struct overhead *overhead, struct buffer *names)
{
    ranking ranks = {0};
    for (uint32_t probe = 1; probe < overhead->usage.count; probe++) {
        double cost_ns = (double)overhead->usage.items[probe].cost_ns;
        if (cost_ns > 0)
            vec_push(&ranks, (struct ranked){probe, false, cost_ns, cost_ns});
    }
    vec_sort(&ranks, heaviest_first);
    for (size_t i = 0; i < ranks.count && i < NAMED_FUNCTIONS &&
                       ranks.items[i].cost_ns > ranks.items[0].cost_ns / 10;
         i++)
        buffer__printf(names, "%s%.80s", names->size ? ", " : "",
                       probe_registry__facts(overhead->registry, ranks.items[i].probe)->name);
    vec_free(&ranks);
}

static void forget_recent(struct overhead *overhead, uint64_t now_ns)
{
    overhead->recent_since_ns = now_ns;
    vec_each (usage, &overhead->usage)
        usage->recent_calls = usage->recent_cost_ns = usage->timed_calls = usage->timed_ns = 0;
}

/* A function is worth its probe by how long it runs for what the probe costs. */
static double rank_recent(const struct overhead *overhead, ranking *ranks)
{
    double total_ns = 0;
    for (uint32_t probe = 1; probe < overhead->usage.count; probe++)
        total_ns += (double)overhead->usage.items[probe].recent_cost_ns;
    for (uint32_t probe = 1; probe < overhead->usage.count; probe++) {
        const struct probe_usage *usage = &overhead->usage.items[probe];
        const struct probe_facts *facts = probe_registry__facts(overhead->registry, probe);
        double cost_ns = (double)usage->recent_cost_ns;
        double mean_ns =
            usage->timed_calls ? (double)usage->timed_ns / (double)usage->timed_calls : 0;
        bool is_poll = facts->function->detail == API_MAX_DETAIL && cost_ns > total_ns / 20;
        if (usage->recent_cost_ns)
            vec_push(ranks, (struct ranked){probe, is_poll, cost_ns / (mean_ns + facts->cost_ns),
                                            cost_ns});
    }
    vec_sort(ranks, heaviest_first);
    return total_ns;
}

void overhead__choose_victims(struct overhead *overhead, uint64_t now_ns, probe_list *victims)
{
    double rate = overhead->budget * SAFE_SHARE, full_ns = rate * BURST_NS;
    if (!overhead->credited_ns)
        overhead__restart(overhead, now_ns);
    uint64_t delay_ns = overhead__delay_ns(overhead);
    overhead->credit_ns += rate * (double)(now_ns - overhead->credited_ns);
    bool was_full = overhead->credit_ns > full_ns;
    overhead->credit_ns =
        (was_full ? full_ns : overhead->credit_ns) - (double)(delay_ns - overhead->charged_ns);
    overhead->credited_ns = now_ns;
    overhead->charged_ns = delay_ns;
    if (overhead->credit_ns >= 0) {
        if (was_full && now_ns - overhead->recent_since_ns > NS_PER_S)
            forget_recent(overhead, now_ns);
        return;
    }

    ranking ranks = {0};
    double remaining_ns = rank_recent(overhead, &ranks);
    /* The rest will run as much more often as the program will run faster. Taking probes off takes
     * milliseconds each time, so all that must go go now, but for those seen too seldom to tell. */
    double window_ns = (double)(now_ns - overhead->recent_since_ns);
    double allowed_ns = rate * (window_ns > remaining_ns ? window_ns - remaining_ns : 0);
    vec_each (rank, &ranks) {
        if (victims->count && remaining_ns <= allowed_ns)
            break;
        if (!victims->count || overhead->usage.items[rank->probe].recent_calls >= TELLING_CALLS)
            vec_push(victims, rank->probe);
        remaining_ns -= rank->cost_ns;
    }
    vec_free(&ranks);
}

void overhead__restart(struct overhead *overhead, uint64_t now_ns)
{
    overhead->credit_ns =
        overhead->budget * SAFE_SHARE * BURST_NS / (overhead->credited_ns ? 4 : 1);
    overhead->credited_ns = overhead->ignored_until_ns = now_ns;
    overhead->charged_ns = overhead__delay_ns(overhead);
    forget_recent(overhead, now_ns);
}

void overhead__free(struct overhead *overhead)
{
    vec_free(&overhead->usage);
}
