#include "capture/budget.h"

#include <math.h>

#include "base/units.h"

/* The estimate leaves out what the probes do to the program's own caches and scheduling. */
#define SAFE_SHARE 0.6
/* A burst may spend this long's allowance at once, as a program's start-up does. */
#define BURST_NS ((double)NS_PER_S)
/* How long's allowance can be saved up to pay for removals. */
#define SAVED_NS (60.0 * NS_PER_S)
/* Each time the balance is this much further overdrawn, removals reach further. */
#define OVERDRAFT_NS (40.0 * NS_PER_MS)
#define TELLING_CALLS 8

struct candidate {
    uint32_t probe;
    bool is_poll, is_telling;
    double weight, cost_ns;
};

typedef VEC(struct candidate) candidate_list;

struct budget budget__make(double fraction, uint64_t now_ns)
{
    return (struct budget){.fraction = fraction,
                           .credit_ns = fraction * SAFE_SHARE * BURST_NS,
                           .looked_ns = now_ns,
                           .then_ns = now_ns};
}

static int first_to_go(const void *left, const void *right)
{
    const struct candidate *a = left, *b = right;
    return a->is_poll != b->is_poll ? COMPARE(b->is_poll, a->is_poll)
                                    : COMPARE(b->weight, a->weight);
}

static void forget_recent(struct budget *budget, const struct overhead *overhead, uint64_t now_ns)
{
    budget->then_ns = now_ns;
    budget->delay_then_ns = delay__ns(&overhead->delay);
    budget->usage_then.count = 0;
    vec_each (usage, &overhead->usage)
        vec_push(&budget->usage_then, *usage);
}

/* A function is worth its probe by how long it runs for what the probe costs. Returns what all of
 * them have cost lately. */
static double rank_recent(const struct budget *budget, const struct overhead *overhead,
                          candidate_list *candidates)
{
    double total_ns = 0;
    for (uint32_t probe = 1; probe < overhead->usage.count; probe++) {
        struct probe_usage now = overhead->usage.items[probe];
        struct probe_usage then = usage_list__at(&budget->usage_then, probe);
        if (now.calls == then.calls)
            continue;
        const struct probe_facts *facts = probe_registry__facts(overhead->registry, probe);
        double cost_ns = (double)(now.cost_ns - then.cost_ns);
        uint64_t timed = now.timed_calls - then.timed_calls;
        double mean_ns = timed ? (double)(now.timed_ns - then.timed_ns) / (double)timed : 0;
        vec_push(candidates, (struct candidate){probe, facts->function->detail == API_MAX_DETAIL,
                                                now.calls - then.calls >= TELLING_CALLS,
                                                cost_ns / (mean_ns + facts->cost_ns), cost_ns});
        total_ns += cost_ns;
    }
    vec_each (candidate, candidates)
        candidate->is_poll &= candidate->cost_ns > total_ns / 20;
    vec_sort(candidates, first_to_go);
    return total_ns;
}

/* The rest will run as much more often as the program will run faster. All that must go go now, but
 * for those that were seen too seldom to tell. */
static void choose_hottest(const struct budget *budget, const struct overhead *overhead,
                           uint64_t now_ns, probe_list *victims)
{
    candidate_list candidates = {0};
    double total_ns = rank_recent(budget, overhead, &candidates), remaining_ns = total_ns;
    double delay_ns = (double)(delay__ns(&overhead->delay) - budget->delay_then_ns);
    double window_ns = (double)(now_ns - budget->then_ns);
    /* Where probes took nearly all of the time, what is left of it is mostly error. */
    double own_ns = window_ns - fmin(delay_ns, 0.9 * window_ns);
    /* Threads that pay side by side pay more between them than they delay the job. */
    double allowed_ns = budget->fraction * SAFE_SHARE * own_ns * total_ns / (delay_ns + 1);
    vec_each (candidate, &candidates) {
        if (victims->count && remaining_ns <= allowed_ns)
            break;
        if (!victims->count || candidate->is_telling)
            vec_push(victims, candidate->probe);
        remaining_ns -= candidate->cost_ns;
    }
    vec_free(&candidates);
}

/* Returns whether the credit was full. */
static bool keep_accounts(struct budget *budget, const struct overhead *overhead, uint64_t now_ns)
{
    double rate = budget->fraction * SAFE_SHARE, passed_ns = (double)(now_ns - budget->looked_ns);
    double spent_ns = (double)(delay__ns(&overhead->delay) - budget->looked_delay_ns);
    double earned_ns = budget->credit_ns + rate * passed_ns;
    budget->credit_ns = fmin(earned_ns, rate * BURST_NS) - spent_ns;
    budget->balance_ns =
        fmin(budget->balance_ns + budget->fraction * passed_ns, budget->fraction * SAVED_NS) -
        spent_ns;
    budget->looked_ns = now_ns;
    budget->looked_delay_ns = delay__ns(&overhead->delay);
    return earned_ns > rate * BURST_NS;
}

enum budget_reach budget__choose(struct budget *budget, const struct overhead *overhead,
                                 uint64_t now_ns, bool is_behind, probe_list *victims)
{
    bool was_full = keep_accounts(budget, overhead, now_ns);
    if (budget->removed_ns && is_behind && overhead->latest_ns < budget->removed_ns)
        return BUDGET_HOTTEST;
    /* The first removal may follow a long attach, which says nothing of how the program goes on. */
    if (!budget->removals || (budget->removed_ns && budget->removals == 1))
        budget->balance_ns = 0;
    if (budget->removed_ns)
        budget->credit_ns = budget->fraction * SAFE_SHARE * BURST_NS / 4;
    if (budget->removed_ns ||
        (budget->credit_ns >= 0 && was_full && now_ns - budget->then_ns > NS_PER_S))
        forget_recent(budget, overhead, now_ns);
    budget->removed_ns = 0;
    if (budget->credit_ns < 0)
        choose_hottest(budget, overhead, now_ns, victims);
    return budget->balance_ns < -2 * OVERDRAFT_NS ? BUDGET_ALL
           : budget->balance_ns < -OVERDRAFT_NS   ? BUDGET_UNCALLED
                                                  : BUDGET_HOTTEST;
}

void budget__restart(struct budget *budget, uint64_t now_ns)
{
    budget->removals++;
    budget->removed_ns = now_ns;
}

void budget__free(struct budget *budget)
{
    vec_free(&budget->usage_then);
}
