/* Compares two runs. Each is a recording, or a pattern for those of all its ranks or parts. */
#include <glob.h>
#include <unistd.h>

#include "base/diag.h"
#include "cli/replay.h"
#include "output/comparison.h"
#include "trace/correlation.h"
#include "trace/device.h"

static int take_run(struct comparison *comparison, enum run run, const struct options *options)
{
    char *const name = options->files[run], *const alone[] = {name, NULL};
    glob_t found = {0};
    bool is_pattern = access(name, F_OK) && !glob(name, 0, NULL, &found);
    struct outputs outputs = {.audience.filter = options->shown};
    struct audience *audience = &outputs.audience;
    correlation__add(audience);
    device_time__add(audience);
    comparison__observe(comparison, audience, run);
    struct merge *merge =
        replay__open(audience, &options->capture.filter, is_pattern ? found.gl_pathv : alone);
    int status = merge ? replay__run(merge, &outputs, true) : EXIT_FAILURE;
    const struct trace_totals *totals = &audience->totals;
    if (!status && (totals->is_truncated || totals->lost_calls || totals->lost_exits))
        diag("%s %s, so its counts and times are too low", name,
             totals->is_truncated ? "was cut short" : "lost calls");
    else if (!status && comparison__gap(comparison, run))
        diag("%s %s, so its counts and times may be too low", name,
             comparison__gap(comparison, run));
    if (!status && !totals->calls) {
        diag("%s has no calls to compare", name);
        /* A check of nothing must not pass. */
        status = options->has_threshold ? EXIT_FAILURE : EXIT_SUCCESS;
    }
    outputs__free(&outputs);
    if (merge)
        merge__free(merge);
    globfree(&found);
    return status;
}

int command__diff(const struct invocation *invocation)
{
    const struct options *options = &invocation->options;
    struct comparison *comparison = comparison__new();
    int status = take_run(comparison, RUN_BEFORE, options);
    if (!status)
        status = take_run(comparison, RUN_AFTER, options);
    if (!status) {
        struct buffer text = {0};
        if (options__want_json(options))
            comparison__print_json(comparison, &text);
        else
            comparison__print(comparison, &text, terminal__wants_colour(STDOUT_FILENO));
        status = command__print(&text);
    }
    if (!status && options->has_threshold && comparison__exceeds(comparison, options->threshold))
        status = EXIT_PAST_THRESHOLD;
    comparison__free(comparison);
    return status;
}
