#include "output/interval.h"

#include <sys/ioctl.h>

#include "base/units.h"
#include "output/tally.h"

#define CLEAR_SCREEN "\33[H\33[J"
#define CUT_LONG_LINES "\33[?7l"
#define WRAP_LONG_LINES "\33[?7h"
#define USUAL_ROWS 24
#define OTHER_ROWS 3 /* the heading, a blank line, and the cursor's */
#define SHORTEST_TABLE 3

struct interval {
    struct observer observer;
    struct writer *writer, tables;
    struct tally tally;
    bool has_screen;
};

/* Takes up to `most` lines of each table, and returns how many lines that makes. */
static size_t shorten(const char *tables, size_t most, struct buffer *out)
{
    size_t lines = 0, in_table = 0;
    for (const char *line = tables, *end; (end = strchr(line, '\n')); line = end + 1) {
        bool is_blank = end == line, is_last = end[1] == '\n' || !end[1];
        in_table = is_blank ? 0 : in_table + 1;
        if (in_table < most || (in_table == most && is_last))
            buffer__add(out, line, (size_t)(end + 1 - line));
        else if (is_last)
            buffer__printf(out, "and %zu more\n", in_table + 1 - most);
        lines += in_table <= most;
    }
    return lines;
}

static void fit_to_screen(struct interval *interval)
{
    struct buffer *out = &interval->writer->buffer;
    struct winsize screen = {0};
    ioctl(interval->writer->fd, TIOCGWINSZ, &screen);
    size_t rows = screen.ws_row ? screen.ws_row : USUAL_ROWS, start = out->size;
    size_t room = rows > OTHER_ROWS ? rows - OTHER_ROWS : 0;
    for (size_t most = rows + SHORTEST_TABLE; most >= SHORTEST_TABLE; most--) {
        out->size = start;
        if (shorten(buffer__string(&interval->tables.buffer), most, out) <= room)
            return;
    }
    for (; room; start++)
        room -= out->bytes[start] == '\n';
    out->size = start;
}

static void print(struct interval *interval, uint64_t now_ns)
{
    struct buffer *out = &interval->writer->buffer, *tables = &interval->tables.buffer;
    struct trace_totals totals = tally__totals(&interval->tally, now_ns);
    buffer__text(out, interval->has_screen ? CLEAR_SCREEN CUT_LONG_LINES : "");
    buffer__printf(out, "== %.3f s to %.3f s: %s call%s, %s lost\n\n",
                   (double)interval->tally.before.duration_ns / NS_PER_S, (double)now_ns / NS_PER_S,
                   units__grouped(totals.calls).text, plural(totals.calls),
                   units__grouped(totals.lost_calls).text);
    if (interval->has_screen)
        fit_to_screen(interval);
    else
        buffer__add(out, tables->bytes, tables->size);
    buffer__text(out, interval->has_screen ? WRAP_LONG_LINES : "");
    tables->size = 0;
    writer__commit(interval->writer);
}

void interval__end(struct interval *interval, uint64_t now_ns)
{
    /* A screen may have no room for the last tables, and a hang is what matters most. */
    if (interval->has_screen)
        tally__print_open_calls(&interval->tally, now_ns);
    tally__print(&interval->tally, now_ns);
    if (!interval->has_screen)
        tally__print_open_calls(&interval->tally, now_ns);
    print(interval, now_ns);
    tally__clear(&interval->tally, now_ns);
}

/* The tally's sections have just printed the last, shorter span. */
static void finish(struct observer *observer, const struct trace_totals *totals)
{
    struct interval *interval = (void *)observer;
    if (interval->has_screen)
        buffer__text(&interval->writer->buffer, CLEAR_SCREEN);
    else
        print(interval, totals->duration_ns);
    buffer__text(&interval->writer->buffer, "== in all\n\n");
}

static void release(struct observer *observer)
{
    buffer__free(&((struct interval *)observer)->tables.buffer);
    free(observer);
}

struct interval *interval__add(struct audience *audience, const struct output_settings *settings,
                               bool has_screen)
{
    static const struct observer_ops ops = {.finish = finish, .free = release};
    struct interval *interval = xmalloc(sizeof(*interval));
    *interval =
        (struct interval){.observer = {&ops},
                          .writer = settings->writer,
                          .tables = {.fd = settings->writer->fd, .name = settings->writer->name},
                          .has_screen = has_screen};
    struct output_settings own = *settings;
    own.writer = &interval->tables;
    tally__init(&interval->tally, audience, summary__add, &own);
    vec_push(&audience->observers, &interval->observer);
    return interval;
}
