/* Changing what a running capture probes. */
#include "base/units.h"
#include "capture/capture_private.h"

void capture__post_gap(struct capture *capture)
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

int capture__relink(struct capture *capture, const struct table *without, struct error *error)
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

void capture__pause(struct capture *capture, bool paused)
{
    programs__pause(capture->session.programs, paused);
    capture__post_gap(capture);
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
    return capture__relink(capture, NULL, error);
}
