/* Decides from the overhead so far which probes must come off to keep to --budget. */
#pragma once

#include "capture/overhead.h"

struct budget {
    double fraction; /* 0 for none */
    /* What the probes may still spend before some come off. It starts afresh after each removal. */
    double credit_ns;
    /* The cap less all that was spent since the first removal, in the removals too. */
    double balance_ns;
    uint64_t looked_ns, looked_delay_ns;
    unsigned removals;
    uint64_t removed_ns; /* while calls from before the last removal are still being read */

    /* How things stood when the credit was last full. */
    usage_list usage_then;
    uint64_t then_ns, delay_then_ns;
};

typedef VEC(uint32_t) probe_list;

/* A removal takes milliseconds, in which the program pays in full. So a program that keeps turning
 * to new hot functions would overrun any cap, unless probes went before they were hot. */
enum budget_reach {
    BUDGET_HOTTEST,
    BUDGET_UNCALLED, /* also those that have not been called yet, but for waits */
    BUDGET_ALL,
};

struct budget budget__make(double fraction, uint64_t now_ns);
/* If the budget is spent, appends the probes to take off: polls, then the shortest and hottest.
 * `is_behind`: there are records still to be read. */
enum budget_reach budget__choose(struct budget *budget, const struct overhead *overhead,
                                 uint64_t now_ns, bool is_behind, probe_list *victims);
/* The calls until now were made under the old probes, and say nothing of the new. */
void budget__restart(struct budget *budget, uint64_t now_ns);
void budget__free(struct budget *budget);
