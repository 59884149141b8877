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

static int relink(struct capture *capture, struct error *error)
{
    struct targets *targets = &capture->watcher.targets;
    watcher__suspend(&capture->watcher);
    if (capture->session.relinks++)
        vec_free(&capture->filter.never);
    capture->filter = capture->asked;
    capture->filter.never = (string_list){0};
    vec_each (glob, &capture->asked.never)
        vec_push(&capture->filter.never, *glob);
    vec_each (name, &capture->taken_off)
        vec_push(&capture->filter.never, *name);
    int result = 0;
    vec_each (image, &targets->images.all)
        if (!result && !(*image)->is_overwritten)
            result = attachments__relink(&targets->attachments, *image, &targets->closing, error);
    if (capture->session.features.uprobe_multi)
        links__close_at_once(&targets->closing);
    int started = watcher__start(&capture->watcher, error);
    return result ? result : started;
}

void capture__keep_budget(struct capture *capture, uint64_t now_ns)
{
    probe_list victims = {0};
    overhead__choose_victims(&capture->overhead, now_ns, &victims);
    if (!victims.count)
        return;
    struct buffer names = {0};
    bool leaves_gap = false;
    vec_each (probe, &victims) {
        const struct probe_facts *facts = probe_registry__facts(capture->namer.registry, *probe);
        buffer__printf(&names, "%s%s", names.size ? ", " : "", facts->name);
        vec_push(&capture->taken_off, facts->symbol);
        leaves_gap |= facts->function->roles & ~(1U << API_ROLE_SYNC);
    }
    struct error error;
    if (relink(capture, &error))
        outbox__note(&capture->session.outbox, "skipped", 0, "%s", error.text);
    outbox__note(&capture->session.outbox, "budget", 0,
                 "to keep the overhead under %g%%, the probes are off from here on, and the calls "
                 "not counted, for %s",
                 100 * capture->overhead.budget, buffer__string(&names));
    if (leaves_gap)
        post_gap(capture);
    overhead__restart(&capture->overhead, clock_ns(CLOCK_MONOTONIC));
    buffer__free(&names);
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
    capture->asked = *filter;
    return relink(capture, error);
}
