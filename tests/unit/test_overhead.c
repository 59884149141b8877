/* The arithmetic of the overhead's estimate and of the budget, on made-up records. */
#include "unit.h"

#include "base/units.h"
#include "capture/budget.h"

enum {
    LAUNCH = 1,
    POLL,
    SETTER,
    COST_NS = 2000,
};

static const struct api_function work = {.detail = 1}, query = {.detail = 3};
static struct probe_facts facts[] = {
    [LAUNCH] = {.function = &work, .name = "launch", .cost_ns = COST_NS},
    [POLL] = {.function = &query, .name = "poll", .cost_ns = COST_NS},
    [SETTER] = {.function = &work, .name = "set", .cost_ns = COST_NS},
};
static const struct probe_registry registry = {.probe_count = SETTER, .facts = facts};

static void call(struct overhead *overhead, uint32_t probe, uint32_t tid, uint64_t *now_ns,
                 uint64_t duration_ns)
{
    struct gt_entry entry = {
        .header = {.kind = GT_RECORD_ENTRY, .time_ns = *now_ns, .pid = 1, .tid = tid},
        .sequence = *now_ns,
        .probe = probe};
    *now_ns += duration_ns;
    struct gt_exit exit = {.header = {.kind = GT_RECORD_EXIT, .time_ns = *now_ns, .tid = tid},
                           .sequence = entry.sequence};
    overhead__take(overhead, &entry.header);
    overhead__take(overhead, &exit.header);
}

static uint64_t cpu_time_ns;

static uint64_t read_cpu_time(pid_t pid)
{
    assert_int_equal(pid, 1);
    return cpu_time_ns;
}

/* Four threads each make a call a millisecond. Returns the delay in the second second. */
static uint64_t delay_with_busy_cpus(double cpus)
{
    struct overhead overhead = {.registry = &registry};
    uint64_t halfway_ns = 0;
    for (uint64_t round = 1; round <= 2000; round++) {
        cpu_time_ns = (uint64_t)(cpus * (double)(round * NS_PER_MS));
        delay__weigh(&overhead.delay, round * NS_PER_MS, read_cpu_time);
        for (uint32_t tid = 1; tid <= 4; tid++)
            call(&overhead, LAUNCH, tid, &(uint64_t){round * NS_PER_MS}, 1000);
        halfway_ns = round == 1000 ? delay__ns(&overhead.delay) : halfway_ns;
    }
    uint64_t delay_ns = delay__ns(&overhead.delay) - halfway_ns;
    overhead__free(&overhead);
    return delay_ns;
}

static void test_threads_pay_side_by_side_unless_they_take_turns(void **state)
{
    (void)state;
    assert_int_equal(delay_with_busy_cpus(4), 1000 * COST_NS);
    assert_int_equal(delay_with_busy_cpus(2), 2000 * COST_NS);
    assert_int_equal(delay_with_busy_cpus(1), 4000 * COST_NS);
    assert_int_equal(delay_with_busy_cpus(0.125), 1000 * COST_NS);
}

static void test_a_cold_probe_costs_as_much_more_as_its_stretch_takes(void **state)
{
    (void)state;
    const struct probe_costs costs = {.entry = 1200, .kernel_return = 800, .stretch = 200};
    const struct {
        uint64_t stretch_ns, stack_ns, call_ns;
    } cases[] = {{200, 0, 2000}, {1000, 0, 10000},     {150, 0, 1500},
                 {1, 0, 1000},   {NS_PER_S, 0, 48000}, {200, 7000, 9000}};
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        struct overhead overhead = {.registry = &registry, .costs = &costs};
        call(&overhead, LAUNCH, 1, &(uint64_t){NS_PER_MS}, 1000);
        struct gt_pace pace = {{.kind = GT_RECORD_PACE, .time_ns = NS_PER_MS, .tid = 1},
                               cases[i].stretch_ns,
                               cases[i].stack_ns};
        overhead__take(&overhead, &pace.header);
        call(&overhead, LAUNCH, 1, &(uint64_t){2 * NS_PER_MS}, 1000);
        call(&overhead, SETTER, 1, &(uint64_t){3 * NS_PER_MS}, 1000);
        assert_int_equal(delay__ns(&overhead.delay), COST_NS + cases[i].call_ns + COST_NS);
        overhead__free(&overhead);
    }
}

struct run {
    struct overhead overhead;
    struct budget budget;
    probe_list victims;
    uint64_t now_ns;
};

static struct run new_run(void)
{
    return (struct run){
        .overhead.registry = &registry, .budget = budget__make(0.01, NS_PER_S), .now_ns = NS_PER_S};
}

static enum budget_reach choose(struct run *run)
{
    run->victims.count = 0;
    return budget__choose(&run->budget, &run->overhead, run->now_ns, false, &run->victims);
}

static void free_run(struct run *run)
{
    vec_free(&run->victims);
    budget__free(&run->budget);
    overhead__free(&run->overhead);
}

static void test_all_that_is_too_hot_goes_at_once_but_not_what_was_seen_once(void **state)
{
    (void)state;
    struct run run = new_run();
    call(&run.overhead, LAUNCH, 1, &run.now_ns, COST_NS);
    for (int i = 0; i < 4000; i++)
        call(&run.overhead, i % 10 ? SETTER : POLL, 1, &run.now_ns, COST_NS);
    choose(&run);
    assert_int_equal(run.victims.count, 2);
    assert_int_equal(run.victims.items[0], POLL);
    assert_int_equal(run.victims.items[1], SETTER);
    free_run(&run);
}

/* Each millisecond, in each thread: a launch, then the hot function so many times. Returns the
 * first victim. */
static uint32_t first_victim(uint32_t hot, int calls, uint32_t threads)
{
    struct run run = new_run();
    for (int round = 0; round < 5000 && !run.victims.count; round++) {
        for (uint32_t tid = 1; tid <= threads; tid++) {
            uint64_t now_ns = run.now_ns;
            call(&run.overhead, LAUNCH, tid, &now_ns, 50000);
            for (int i = 0; i < calls; i++)
                call(&run.overhead, hot, tid, &now_ns, 1000);
        }
        run.now_ns += NS_PER_MS;
        choose(&run);
    }
    assert_in_range(run.victims.count, 0, 1);
    uint32_t victim = run.victims.count ? run.victims.items[0] : 0;
    free_run(&run);
    return victim;
}

static void test_the_budget_takes_the_hot_short_function_and_only_when_it_must(void **state)
{
    (void)state;
    for (uint32_t threads = 1; threads <= 8; threads *= 8) {
        assert_int_equal(first_victim(POLL, 1, threads), 0);    /* 0.4% */
        assert_int_equal(first_victim(POLL, 5, threads), POLL); /* 1.2% */
        assert_int_equal(first_victim(SETTER, 100, threads), SETTER);
    }
}

/* A function turns hot at each interval, and costs 15 ms before its probe is off. Returns how many
 * removals it takes to reach so far, or 0. */
static int removals_until(enum budget_reach reach, uint64_t interval_ns)
{
    struct run run = new_run();
    int found = 0;
    for (int removal = 1; removal <= 50 && !found; removal++) {
        for (uint64_t end_ns = run.now_ns + 15 * NS_PER_MS; run.now_ns < end_ns;)
            call(&run.overhead, SETTER, 1, &run.now_ns, COST_NS);
        found = choose(&run) == reach ? removal : 0;
        assert_int_equal(run.victims.count, 1);
        budget__restart(&run.budget, run.now_ns);
        choose(&run);
        run.now_ns += interval_ns - 15 * NS_PER_MS;
        choose(&run);
    }
    free_run(&run);
    return found;
}

static void test_removals_that_overrun_the_cap_reach_further(void **state)
{
    (void)state;
    /* At 1%, each but the first overdraws by 14 ms. The steps are at 40 and 80. */
    assert_int_equal(removals_until(BUDGET_UNCALLED, 100 * NS_PER_MS), 4);
    assert_int_equal(removals_until(BUDGET_ALL, 100 * NS_PER_MS), 7);
    assert_int_equal(removals_until(BUDGET_UNCALLED, 2 * NS_PER_S), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_threads_pay_side_by_side_unless_they_take_turns),
        cmocka_unit_test(test_a_cold_probe_costs_as_much_more_as_its_stretch_takes),
        cmocka_unit_test(test_all_that_is_too_hot_goes_at_once_but_not_what_was_seen_once),
        cmocka_unit_test(test_the_budget_takes_the_hot_short_function_and_only_when_it_must),
        cmocka_unit_test(test_removals_that_overrun_the_cap_reach_further),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
