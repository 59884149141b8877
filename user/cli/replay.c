#include "cli/replay.h"

#include <stdio.h>
#include <unistd.h>

#include "base/diag.h"
#include "base/units.h"

#define RECORDS_PER_STEP 16384
#define FIRST_PROGRESS_NS NS_PER_S
#define PROGRESS_NS (200 * NS_PER_MS)

struct merge *replay__open(struct audience *audience, const struct function_filter *filter,
                           char *const *paths)
{
    struct merge *merge = merge__new(audience, filter);
    struct error error;
    int result = 0;
    for (; *paths && !result; paths++) {
        struct recording *recording;
        result = strcmp(*paths, "-")
                     ? recording__open_path(&recording, *paths, &error)
                     : recording__open(&recording, STDIN_FILENO, "standard input", &error);
        if (!result)
            result = merge__add(merge, recording, &error);
    }
    if (!result && !merge__arrange(merge, &error))
        return merge;
    command__fail(&error);
    merge__free(merge);
    return NULL;
}

/* An observer, so as to be out of the way before a note is printed. */
struct progress {
    struct observer observer;
    uint64_t due_ns;
    bool is_visible;
};

static void hide(struct progress *progress)
{
    if (progress->is_visible)
        fputs("\r\33[K", stderr);
    progress->is_visible = false;
}

static void note(struct observer *observer, const struct trace_note *note)
{
    (void)note;
    hide((struct progress *)observer);
}

static void release(struct observer *observer)
{
    free(observer);
}

/* Second to last: the diagnostics come after it, and the places of the others do not change. */
static struct progress *add_progress(struct audience *audience)
{
    static const struct observer_ops ops = {.note = note, .free = release};
    struct progress *progress = xmalloc(sizeof(*progress));
    *progress = (struct progress){{&ops}, clock_ns(CLOCK_MONOTONIC) + FIRST_PROGRESS_NS, false};
    struct observer *last = audience->observers.items[audience->observers.count - 1];
    audience->observers.items[audience->observers.count - 1] = &progress->observer;
    vec_push(&audience->observers, last);
    return progress;
}

static void show(struct progress *progress, const struct merge *merge, uint64_t calls)
{
    uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);
    if (now_ns < progress->due_ns)
        return;
    progress->due_ns = now_ns + PROGRESS_NS;
    progress->is_visible = true;
    int percent = merge__percent(merge);
    fprintf(stderr, "\rgputrace: replaying, %s calls", units__grouped(calls).text);
    if (percent >= 0)
        fprintf(stderr, ", %d%%", percent);
}

int replay__run(struct merge *merge, struct outputs *outputs, bool may_show_progress)
{
    struct progress *progress = add_progress(&outputs->audience);
    const struct trace_totals *totals = &outputs->audience.totals;
    bool shows_progress = may_show_progress && terminal__is_capable(STDERR_FILENO);
    int status = EXIT_SUCCESS;
    struct error error;
    for (int result; (result = merge__step(merge, RECORDS_PER_STEP, &error)) != 0;) {
        if (!outputs__flush(outputs))
            break;
        if (result < 0) {
            hide(progress);
            status = command__fail(&error);
        } else if (shows_progress) {
            show(progress, merge, totals->calls + totals->filtered_calls);
        }
    }
    hide(progress);
    merge__finish(merge);
    return status;
}
