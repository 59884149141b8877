/* The arithmetic of counters, of the overhead estimate and of the budget, on made-up records. */
#include "unit.h"

#include "base/units.h"
#include "capture/overhead.h"
#include "trace/counters.h"

/* Slots: an event and its clock, a second event that is pinned, and the time off the CPU. */
static const struct counter_layout layout = {
    .slot_count = 4,
    .off_cpu_slot = 3,
    .run_delay_slot = NO_SLOT,
    .recipes = {{.terms = {{0, 1}, {NO_SLOT, NO_SLOT}}}, {.terms = {{0, 1}, {2, NO_SLOT}}}},
};

static struct call count(uint64_t clock_ns, uint16_t end_epoch)
{
    const uint64_t before[] = {5, 5, 5, 5}, after[] = {5 + 300, 5 + clock_ns, 5 + 7, 5 + NS_PER_MS};
    struct call call = {.duration_ns = 5 * NS_PER_MS};
    call__count(&call, &layout, 2, &(struct gt_header){.counter_epoch = 1}, before,
                &(struct gt_header){.counter_epoch = end_epoch}, after);
    return call;
}

static void test_a_multiplexed_count_is_scaled_by_time_on_the_cpu(void **state)
{
    (void)state;
    struct call always = count(4 * NS_PER_MS, 1), quarter = count(NS_PER_MS, 1);
    assert_int_equal(always.counters[0], 300);
    assert_int_equal(always.scaled_counters, 0);
    assert_int_equal(quarter.counters[0], 1200);
    assert_int_equal(quarter.counters[1], 1207);
    assert_int_equal(quarter.scaled_counters, 3);
}

static void test_an_unknown_count_is_not_zero(void **state)
{
    (void)state;
    struct call never = count(0, 1), across_a_fault = count(4 * NS_PER_MS, 2);
    assert_false(call__knows_counter(&never, 0));
    assert_false(call__knows_counter(&across_a_fault, 0));
    assert_false(across_a_fault.has_off_cpu);
}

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
    struct gt_entry entry = {.header = {.kind = GT_RECORD_ENTRY, .time_ns = *now_ns, .tid = tid},
                             .sequence = *now_ns,
                             .probe = probe};
    *now_ns += duration_ns;
    struct gt_exit exit = {.header = {.kind = GT_RECORD_EXIT, .time_ns = *now_ns, .tid = tid},
                           .sequence = entry.sequence};
    overhead__take(overhead, &entry.header);
    overhead__take(overhead, &exit.header);
}

static void test_threads_pay_side_by_side(void **state)
{
    (void)state;
    struct overhead overhead = {.registry = &registry};
    for (uint64_t round = 1; round <= 1000; round++)
        for (uint32_t tid = 1; tid <= 4; tid++)
            call(&overhead, LAUNCH, tid, &(uint64_t){round * NS_PER_MS}, 1000);
    assert_int_equal(overhead__delay_ns(&overhead), 1000 * COST_NS);
    overhead__free(&overhead);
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
        assert_int_equal(overhead__delay_ns(&overhead), COST_NS + cases[i].call_ns + COST_NS);
        overhead__free(&overhead);
    }
}

static void test_all_that_is_too_hot_goes_at_once_but_not_what_was_seen_once(void **state)
{
    (void)state;
    struct overhead overhead = {.registry = &registry, .budget = 0.01};
    probe_list victims = {0};
    uint64_t now_ns = NS_PER_S;
    overhead__choose_victims(&overhead, now_ns, &victims);
    call(&overhead, LAUNCH, 1, &now_ns, COST_NS);
    for (int i = 0; i < 4000; i++)
        call(&overhead, i % 10 ? SETTER : POLL, 1, &now_ns, COST_NS);
    overhead__choose_victims(&overhead, now_ns, &victims);
    assert_int_equal(victims.count, 2);
    assert_int_equal(victims.items[0], POLL);
    assert_int_equal(victims.items[1], SETTER);
    vec_free(&victims);
    overhead__free(&overhead);
}

/* Each millisecond: a launch, then the hot function so many times. Returns the first victim. */
static uint32_t first_victim(uint32_t hot, int calls)
{
    struct overhead overhead = {.registry = &registry, .budget = 0.01};
    probe_list victims = {0};
    for (uint64_t round = 1; round <= 5000 && !victims.count; round++) {
        uint64_t now_ns = round * NS_PER_MS;
        overhead__choose_victims(&overhead, now_ns, &victims);
        call(&overhead, LAUNCH, 1, &now_ns, 50000);
        for (int i = 0; i < calls; i++)
            call(&overhead, hot, 1, &now_ns, 1000);
    }
    assert_in_range(victims.count, 0, 1);
    uint32_t victim = victims.count ? victims.items[0] : 0;
    vec_free(&victims);
    overhead__free(&overhead);
    return victim;
}

static void test_the_budget_takes_the_hot_short_function_and_only_when_it_must(void **state)
{
    (void)state;
    assert_int_equal(first_victim(POLL, 1), 0);    /* 0.4% */
    assert_int_equal(first_victim(POLL, 5), POLL); /* 1.2% */
    assert_int_equal(first_victim(SETTER, 100), SETTER);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_multiplexed_count_is_scaled_by_time_on_the_cpu),
        cmocka_unit_test(test_an_unknown_count_is_not_zero),
        cmocka_unit_test(test_threads_pay_side_by_side),
        cmocka_unit_test(test_a_cold_probe_costs_as_much_more_as_its_stretch_takes),
        cmocka_unit_test(test_all_that_is_too_hot_goes_at_once_but_not_what_was_seen_once),
        cmocka_unit_test(test_the_budget_takes_the_hot_short_function_and_only_when_it_must),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
