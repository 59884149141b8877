#include "cli/outputs.h"

#include <unistd.h>

#include "trace/correlation.h"
#include "trace/device.h"

bool terminal__is_capable(int fd)
{
    const char *terminal = getenv("TERM");
    return isatty(fd) && !(terminal && !strcmp(terminal, "dumb"));
}

bool terminal__wants_colour(int fd)
{
    const char *refusal = getenv("NO_COLOR");
    return terminal__is_capable(fd) && !(refusal && *refusal);
}

/* Where nothing happened for several intervals, one summary stands for them all. */
static void end_interval(void *context, uint64_t now_ns)
{
    struct outputs *outputs = context;
    struct alarm *alarm = &outputs->audience.alarm;
    uint64_t last_ns = now_ns - now_ns % outputs->interval_ns;
    vec_each (interval, &outputs->intervals) {
        interval__end(*interval, alarm->due_ns);
        if (last_ns > alarm->due_ns)
            interval__end(*interval, last_ns);
    }
    if (__builtin_add_overflow(last_ns, outputs->interval_ns, &alarm->due_ns))
        alarm->ring = NULL;
}

static int open_as_invoker(const void *invoker, const char *path, int flags)
{
    return invoker__open(invoker, path, flags);
}

static void add_output(struct outputs *outputs, struct destination *destination,
                       const struct invocation *invocation)
{
    const struct options *options = &invocation->options;
    struct audience *audience = &outputs->audience;
    const struct output_format *format = destination->format;
    struct writer *writer = &destination->writer;
    destination__use(destination);
    vec_push(&outputs->writers, writer);
    struct output_settings settings = {.writer = writer,
                                       .filter = &audience->filter,
                                       .weight = options->weight,
                                       .open_file = open_as_invoker,
                                       .opener = &invocation->invoker,
                                       .uses_colour = terminal__wants_colour(writer->fd),
                                       .shares_stderr = writer__shares_file(writer, STDERR_FILENO)};
    if (format->add)
        format->add(audience, &settings);
    if (format->add_tally == summary__add && options->interval_ns) {
        bool has_screen =
            !format->add && options->command == COMMAND_TRACE && terminal__is_capable(writer->fd);
        vec_push(&outputs->intervals, interval__add(audience, &settings, has_screen));
    }
    if (format->add_tally) {
        struct tally tally;
        tally__init(&tally, audience, format->add_tally, &settings);
        vec_push(&outputs->tallies, tally);
    }
}

void outputs__begin(struct outputs *outputs, struct destinations *destinations)
{
    const struct options *options = &destinations->invocation->options;
    struct audience *audience = &outputs->audience;
    audience->filter = options->shown;
    /* A recording alone needs neither: `report` works both out again. */
    if (destinations->outputs.count) {
        correlation__add(audience);
        device_time__add(audience);
    }
    vec_each (destination, &destinations->outputs)
        add_output(outputs, *destination, destinations->invocation);
    diagnostics__add(audience, &outputs->writers, options->command != COMMAND_TRACE);
    outputs->interval_ns = options->interval_ns;
    if (options->interval_ns)
        audience->alarm = (struct alarm){options->interval_ns, end_interval, outputs};
}

void outputs__write_tallies(struct outputs *outputs, uint64_t now_ns, bool clears)
{
    vec_each (tally, &outputs->tallies) {
        tally__print(tally, now_ns);
        tally__print_open_calls(tally, now_ns);
        if (clears)
            tally__clear(tally, now_ns);
    }
}

bool outputs__flush(struct outputs *outputs)
{
    bool is_sound = true;
    vec_each (writer, &outputs->writers) {
        writer__flush(*writer);
        is_sound &= !(*writer)->failure;
    }
    return is_sound;
}

void outputs__free(struct outputs *outputs)
{
    audience__free(&outputs->audience);
    vec_free(&outputs->writers);
    vec_free(&outputs->tallies);
    vec_free(&outputs->intervals);
}
