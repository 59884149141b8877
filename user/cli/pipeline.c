#include "cli/pipeline.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/units.h"
#include "trace/correlation.h"

/* A tracer that is killed loses no more than this. */
#define CHUNK_NS (500 * NS_PER_MS)

struct destination {
    struct writer writer;
    const struct output_format *format; /* NULL for the recording */
    bool is_file, is_new;
};

static int open_file(const struct invoker *invoker, struct destination *destination,
                     struct error *error)
{
    const char *path = destination->writer.name;
    int fd = invoker__open(invoker, path, O_WRONLY | O_CREAT | O_EXCL);
    destination->is_new = fd >= 0;
    if (fd == -EEXIST)
        fd = invoker__open(invoker, path, O_WRONLY | O_CREAT);
    destination->writer.fd = fd;
    if (fd >= 0)
        return 0;
    bool is_ours = invoker->used_sudo && (fd == -EACCES || fd == -EPERM);
    return error__set(error, fd, "cannot write to %s: %s; %s", path, strerror(-fd),
                      is_ours ? "under sudo files are opened as you, unless you add --keep-root"
                              : "choose another path");
}

static bool is_regular(int fd)
{
    struct stat status;
    return !fstat(fd, &status) && S_ISREG(status.st_mode);
}

static bool is_binary(const struct destination *destination)
{
    return !destination->format || destination->format->is_binary;
}

static int check_distinct(const struct pipeline *pipeline, const struct destination *added,
                          int input_fd, struct error *error)
{
    const struct writer *writer = &added->writer;
    if (!added->format && isatty(writer->fd))
        return error__set(error, -EINVAL, "will not write a recording to a terminal; name a file");
    if (added->format && added->format->is_binary &&
        (isatty(writer->fd) || writer->fd == STDERR_FILENO))
        return error__set(error, -EINVAL,
                          "will not write the binary format %s to %s; name a file with -o",
                          added->format->name, isatty(writer->fd) ? "a terminal" : writer->name);
    if (input_fd >= 0 && is_regular(input_fd) && writer__shares_file(writer, input_fd))
        return error__set(error, -EINVAL, "%s is the recording being read; write to another file",
                          writer->name);
    vec_each (each, &pipeline->destinations) {
        const struct destination *other = *each;
        bool would_mix =
            ((added->is_file || other->is_file) && is_regular(writer->fd)) ||
            ((is_binary(added) || is_binary(other)) && !added->is_file && !other->is_file);
        if (other != added && would_mix && writer__shares_file(writer, other->writer.fd))
            return error__set(error, -EINVAL, "two outputs would share %s; give each its own file",
                              writer->name);
    }
    return 0;
}

/* A NULL path is stderr. */
static int add_destination(struct pipeline *pipeline, const struct output_format *format,
                           const char *path, int input_fd, struct error *error)
{
    struct destination made = {.format = format, .is_file = path && strcmp(path, "-") != 0};
    made.writer = (struct writer){
        .fd = path ? STDOUT_FILENO : STDERR_FILENO,
        .name = made.is_file ? path
                : path       ? "standard output"
                             : "standard error",
    };
    int result = made.is_file ? open_file(&pipeline->invocation->invoker, &made, error) : 0;
    if (result)
        return result;
    struct destination *destination = xmemdup(&made, sizeof(made));
    vec_push(&pipeline->destinations, destination);
    vec_push(&pipeline->writers, &destination->writer);
    return check_distinct(pipeline, destination, input_fd, error);
}

int pipeline__open(struct pipeline *pipeline, const struct invocation *invocation, int input_fd,
                   struct error *error)
{
    const struct options *options = &invocation->options;
    *pipeline = (struct pipeline){.invocation = invocation, .audience.filter = options->shown};
    const struct output_format *usual = options->format ? options->format : &output_formats[0];
    bool needs_stream = options->format || (!options->outputs.count && !options->recording);
    int result = 0;
    vec_each (request, &options->outputs) {
        const struct output_format *format = request->format ? request->format : usual;
        needs_stream &= format != usual;
        if (!result)
            result = add_destination(pipeline, format, request->path, input_fd, error);
    }
    if (!result && needs_stream)
        result = add_destination(pipeline, usual, options->capture.command ? NULL : "-", input_fd,
                                 error);
    if (!result && options->recording)
        result = add_destination(pipeline, NULL, options->recording, input_fd, error);
    return result;
}

static bool wants_colour(int fd)
{
    const char *terminal = getenv("TERM"), *refusal = getenv("NO_COLOR");
    return isatty(fd) && !(refusal && *refusal) && !(terminal && !strcmp(terminal, "dumb"));
}

void pipeline__begin(struct pipeline *pipeline)
{
    const struct options *options = &pipeline->invocation->options;
    bool is_replay = options->command == COMMAND_REPORT;
    pipeline->has_begun = true;
    correlation__add(&pipeline->audience);
    vec_each (each, &pipeline->destinations) {
        struct writer *writer = &(*each)->writer;
        if ((*each)->is_file && is_regular(writer->fd) && ftruncate(writer->fd, 0))
            writer->failure = errno;
        struct output_settings settings = {writer, &pipeline->audience.filter, options->weight,
                                           wants_colour(writer->fd),
                                           writer__shares_file(writer, STDERR_FILENO)};
        if ((*each)->format)
            (*each)->format->add(&pipeline->audience, &settings);
        else
            pipeline->recorder = recorder__new(writer);
    }
    diagnostics__add(&pipeline->audience, &pipeline->writers, is_replay);
    /* Live, the filter has chosen the probes already. */
    pipeline->trace = trace__new(&pipeline->audience, is_replay ? &options->capture.filter : NULL);
}

void pipeline__take(void *context, const struct gt_header *record)
{
    struct pipeline *pipeline = context;
    if (pipeline->recorder)
        recorder__add(pipeline->recorder, record);
    if (!pipeline->failure)
        pipeline->failure = trace__take(pipeline->trace, record, &pipeline->error);
}

bool pipeline__flush(struct pipeline *pipeline)
{
    uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);
    if (pipeline->recorder && now_ns - pipeline->recorded_ns >= CHUNK_NS) {
        recorder__flush(pipeline->recorder);
        pipeline->recorded_ns = now_ns;
    }
    bool is_sound = !pipeline->failure;
    vec_each (writer, &pipeline->writers) {
        writer__flush(*writer);
        is_sound &= !(*writer)->failure;
    }
    return is_sound;
}

/* The name may be in a folder that others can write to, so make sure that it is still ours. */
static void remove_unused(const struct destination *destination)
{
    struct stat ours, named;
    if (!fstat(destination->writer.fd, &ours) && !lstat(destination->writer.name, &named) &&
        ours.st_dev == named.st_dev && ours.st_ino == named.st_ino)
        unlink(destination->writer.name);
}

int pipeline__close(struct pipeline *pipeline, struct error *error)
{
    recorder__free(pipeline->recorder);
    if (pipeline->trace)
        trace__finish(pipeline->trace);
    audience__free(&pipeline->audience);
    trace__free(pipeline->trace);
    int result = pipeline->failure;
    if (result)
        *error = pipeline->error;
    vec_each (each, &pipeline->destinations) {
        if (!pipeline->has_begun && (*each)->is_new)
            remove_unused(*each);
        struct error failure;
        int closed = writer__close(&(*each)->writer, &failure);
        if (closed && !result)
            result = error__set(error, closed, "%s", failure.text);
        free(*each);
    }
    vec_free(&pipeline->destinations);
    vec_free(&pipeline->writers);
    return result;
}
