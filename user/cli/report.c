/* Replays a recording through the code that a live trace uses. */
#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/diag.h"
#include "cli/pipeline.h"
#include "record/recording.h"

#define RECORDS_PER_CHECK 65536

static int replay(struct recording *recording, const char *name, struct pipeline *pipeline,
                  struct error *error)
{
    const struct gt_header *record;
    int result;
    for (uint64_t count = 1; (result = recording__next(recording, &record, error)) > 0; count++) {
        pipeline__take(pipeline, record);
        if (pipeline->failure)
            error__format(&pipeline->error,
                          "%s is damaged: %s; only what comes before that was replayed", name,
                          pipeline->error.text);
        if (pipeline->failure || (count % RECORDS_PER_CHECK == 0 && !pipeline__flush(pipeline)))
            return 0;
    }
    return result;
}

static void warn_of_unmatched(const struct probes *probes, const char *option,
                              const string_list *globs)
{
    vec_each (glob, globs) {
        bool matches = false;
        vec_each (probe, &probes->by_id)
            matches =
                matches || function_filter__glob_matches(*glob, (*probe)->name, (*probe)->symbol);
        if (!matches)
            diag("%s '%s' matches no function in the recording; report -c shows those that were "
                 "called",
                 option, *glob);
    }
}

static int report(const struct invocation *invocation, int fd, const char *name)
{
    const struct function_filter *filter = &invocation->options.capture.filter;
    struct recording *recording;
    struct error error, closing_error;
    if (recording__open(&recording, fd, name, &error))
        return command__fail(&error);
    struct pipeline pipeline;
    int result = pipeline__open(&pipeline, invocation, fd, &error);
    if (!result) {
        pipeline__begin(&pipeline);
        result = replay(recording, name, &pipeline, &error);
        warn_of_unmatched(trace__probes(pipeline.trace), "-f", &filter->only);
        warn_of_unmatched(trace__probes(pipeline.trace), "-x", &filter->never);
    }
    int status = pipeline__close(&pipeline, &closing_error) ? command__fail(&closing_error) : 0;
    recording__close(recording);
    return result ? command__fail(&error) : status;
}

int command__report(const struct invocation *invocation)
{
    const char *path = invocation->options.files[0];
    if (!strcmp(path, "-"))
        return report(invocation, STDIN_FILENO, "standard input");
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    if (fd < 0) {
        diag("cannot read %s: %s; give a recording that gputrace -w wrote", path, strerror(errno));
        return EXIT_FAILURE;
    }
    int status = report(invocation, fd, path);
    close(fd);
    return status;
}
