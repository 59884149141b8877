/* Takes off the probes that the budget chose, and those that must go with them, and says so. */
#include "base/units.h"
#include "capture/capture_private.h"

#define MAX_NAME_BYTES 3000 /* a note is cut at 4 KiB */

#define ROLE(name) API_ROLE_BIT(name)
#define RANGE_ROLES (ROLE(RANGE_BEGIN) | ROLE(RANGE_END))
#define MEMORY_ROLES (ROLE(ALLOC) | ROLE(FREE) | ROLE(RETAIN))

/* Probes that are right only together: ranges that never end would nest for ever, and blocks that
 * are never freed would pass for a leak. */
static const struct {
    uint32_t when_off, also_off;
} partners[] = {
    {RANGE_ROLES, RANGE_ROLES},
    {ROLE(FREE) | ROLE(RETAIN), MEMORY_ROLES},
    {ROLE(RESUME), ROLE(PAUSE)},
};

/* Events and queues are freed and retained too. */
static uint32_t roles_of(const struct probe_registry *registry, uint32_t probe)
{
    const struct api_function *function = probe_registry__facts(registry, probe)->function;
    return function->roles & (function->channel == API_CHANNEL_MEMORY ? ~0U : ~MEMORY_ROLES);
}

struct shedding {
    struct capture *capture;
    const struct probe_registry *registry;
    struct table probes; /* their facts, by number */
    struct name_table symbols;
    uint32_t roles;
    bool leaves_gap; /* in what is known of memory and queues */
    struct buffer names;
    size_t unnamed;
};

static void shed(struct shedding *shedding, uint32_t probe, bool is_named)
{
    struct probe_facts *facts = &shedding->registry->facts[probe];
    if (table__put(&shedding->capture->off_probes, probe, 0, facts))
        return;
    table__put(&shedding->probes, probe, 0, facts);
    shedding->roles |= roles_of(shedding->registry, probe);
    shedding->leaves_gap |= facts->function->roles & ~ROLE(SYNC);
    if (name_table__get(&shedding->symbols, facts->symbol))
        return;
    name_table__put(&shedding->symbols, facts->symbol, facts);
    vec_push(&shedding->capture->taken_off, facts->symbol);
    if (is_named && shedding->names.size < MAX_NAME_BYTES)
        buffer__printf(&shedding->names, "%s%.200s", shedding->names.size ? ", " : "", facts->name);
    else
        shedding->unnamed += is_named;
}

static void shed_ahead(struct shedding *shedding, enum budget_reach reach)
{
    const usage_list *usage = &shedding->capture->overhead.usage;
    struct name_table called = {0};
    for (uint32_t probe = 1; probe < usage->count; probe++)
        if (usage->items[probe].calls)
            name_table__put(&called, shedding->registry->facts[probe].symbol, shedding);
    for (uint32_t probe = 1; probe <= shedding->registry->probe_count; probe++) {
        const struct probe_facts *facts = probe_registry__facts(shedding->registry, probe);
        bool is_wait =
            facts->function->roles & ROLE(SYNC) && facts->function->detail < API_MAX_DETAIL;
        if (reach == BUDGET_ALL || (!is_wait && !name_table__get(&called, facts->symbol)))
            shed(shedding, probe, false);
    }
    name_table__free(&called, NULL);
}

/* A note names functions, so each goes at all of its sites and in all files. */
static void shed_partners(struct shedding *shedding)
{
    uint32_t also_off = 0;
    for (size_t i = 0; i < ARRAY_SIZE(partners); i++)
        also_off |= shedding->roles & partners[i].when_off ? partners[i].also_off : 0;
    for (uint32_t probe = 1; probe <= shedding->registry->probe_count; probe++)
        if (roles_of(shedding->registry, probe) & also_off ||
            name_table__get(&shedding->symbols, shedding->registry->facts[probe].symbol))
            shed(shedding, probe, true);
}

static void announce(struct shedding *shedding, enum budget_reach reach)
{
    static const char *const also[] = {
        [BUDGET_UNCALLED] = "all that have not been called yet, except waits",
        [BUDGET_ALL] = "all others",
    };
    if (shedding->unnamed)
        buffer__printf(&shedding->names, " and %zu more", shedding->unnamed);
    if (reach != BUDGET_HOTTEST)
        buffer__printf(&shedding->names, "; and, as new functions keep getting hot, for %s",
                       also[reach]);
    outbox__note(&shedding->capture->session.outbox, "budget", 0,
                 "to keep the overhead under %g%%, the probes are off from here on, and the calls "
                 "not counted, for %s",
                 100 * shedding->capture->budget.fraction, buffer__string(&shedding->names));
}

void capture__keep_budget(struct capture *capture, uint64_t now_ns)
{
    probe_list victims = {0};
    enum budget_reach reach =
        budget__choose(&capture->budget, &capture->overhead, now_ns, capture->is_behind, &victims);
    if (!victims.count)
        return;
    watcher__suspend(&capture->watcher);
    struct shedding shedding = {.capture = capture, .registry = capture->namer.registry};
    vec_each (probe, &victims)
        shed(&shedding, *probe, true);
    size_t hottest = shedding.probes.count;
    if (hottest && reach != BUDGET_HOTTEST)
        shed_ahead(&shedding, reach);
    if (shedding.probes.count == hottest)
        reach = BUDGET_HOTTEST;
    shed_partners(&shedding);

    struct error error;
    if (capture__relink(capture, &shedding.probes, &error))
        outbox__note(&capture->session.outbox, "skipped", 0, "%s", error.text);
    if (shedding.probes.count)
        announce(&shedding, reach);
    if (shedding.leaves_gap)
        capture__post_gap(capture);
    budget__restart(&capture->budget, clock_ns(CLOCK_MONOTONIC));
    buffer__free(&shedding.names);
    name_table__free(&shedding.symbols, NULL);
    table__free(&shedding.probes, NULL);
    vec_free(&victims);
}
