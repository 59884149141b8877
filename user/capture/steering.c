/* Changing what a running capture probes: on request, and to keep to a budget. */
#include "base/units.h"
#include "capture/capture_private.h"

/* A loss of no calls says that what is known of memory and queues may be out of date. */
static void post_gap(struct capture *capture)
{
    struct gt_loss gap = {
        .header = {sizeof(gap), GT_RECORD_LOSS, .time_ns = clock_ns(CLOCK_MONOTONIC)}};
    struct buffer record = {0};
    buffer__add(&record, &gap, sizeof(gap));
    programs__spill(capture->session.programs, &record);
}

/* For the files that are linked from now on. */
static void update_filter(struct capture *capture)
{
    if (capture->session.relinks++)
        vec_free(&capture->filter.never);
    capture->filter = capture->asked;
    capture->filter.never = (string_list){0};
    vec_each (glob, &capture->asked.never)
        vec_push(&capture->filter.never, *glob);
    vec_each (name, &capture->taken_off)
        vec_push(&capture->filter.never, *name);
}

static bool has_any(const struct probed_image *image, const struct table *probes)
{
    table_each (slot, probes)
        if (((const struct probe_facts *)slot->value)->image == image)
            return true;
    return false;
}

/* With `without`, the facts of probes by their number, only those are taken off. The watcher must
 * be suspended, and this starts it again. */
static int relink(struct capture *capture, const struct table *without, struct error *error)
{
    struct targets *targets = &capture->watcher.targets;
    update_filter(capture);
    int result = 0;
    vec_each (image, &targets->images.all) {
        if (result || (*image)->is_overwritten || (without && !has_any(*image, without)))
            continue;
        result =
            attachments__relink(&targets->attachments, *image, without, &targets->closing, error);
        if (capture->session.features.uprobe_multi)
            links__close_at_once(&targets->closing);
    }
    links__close_detached(&targets->closing);
    int started = watcher__start(&capture->watcher, error);
    return result ? result : started;
}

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

static void add_partners(const struct probe_registry *registry, probe_list *victims)
{
    uint32_t off = 0, also_off = 0;
    vec_each (probe, victims)
        off |= roles_of(registry, *probe);
    for (size_t i = 0; i < ARRAY_SIZE(partners); i++)
        also_off |= off & partners[i].when_off ? partners[i].also_off : 0;
    for (uint32_t probe = 1; probe <= registry->probe_count; probe++)
        if (roles_of(registry, probe) & also_off)
            vec_push(victims, probe);
}

void capture__keep_budget(struct capture *capture, uint64_t now_ns)
{
    probe_list victims = {0};
    overhead__choose_victims(&capture->overhead, now_ns, &victims);
    if (!victims.count)
        return;
    watcher__suspend(&capture->watcher);
    add_partners(capture->namer.registry, &victims);
    struct table without = {0};
    struct name_table named = {0};
    struct buffer names = {0};
    bool leaves_gap = false;
    vec_each (probe, &victims) {
        const struct probe_facts *facts = probe_registry__facts(capture->namer.registry, *probe);
        table__put(&without, *probe, 0, (void *)facts);
        leaves_gap |= facts->function->roles & ~ROLE(SYNC);
        if (name_table__get(&named, facts->symbol))
            continue;
        name_table__put(&named, facts->symbol, (void *)facts);
        buffer__printf(&names, "%s%s", names.size ? ", " : "", facts->name);
        vec_push(&capture->taken_off, facts->symbol);
    }
    struct error error;
    if (relink(capture, &without, &error))
        outbox__note(&capture->session.outbox, "skipped", 0, "%s", error.text);
    outbox__note(&capture->session.outbox, "budget", 0,
                 "to keep the overhead under %g%%, the probes are off from here on, and the calls "
                 "not counted, for %s",
                 100 * capture->overhead.budget, buffer__string(&names));
    if (leaves_gap)
        post_gap(capture);
    overhead__restart(&capture->overhead, clock_ns(CLOCK_MONOTONIC));
    buffer__free(&names);
    name_table__free(&named, NULL);
    table__free(&without, NULL);
    vec_free(&victims);
}

void capture__pause(struct capture *capture, bool paused)
{
    programs__pause(capture->session.programs, paused);
    post_gap(capture);
    if (!paused)
        return;
    struct buffer record = {0};
    record__begin(&record, RECORD_PAUSE, clock_ns(CLOCK_MONOTONIC), 0);
    programs__spill(capture->session.programs, &record);
}

int capture__refilter(struct capture *capture, const struct function_filter *filter,
                      struct error *error)
{
    watcher__suspend(&capture->watcher);
    capture->asked = *filter;
    return relink(capture, NULL, error);
}
