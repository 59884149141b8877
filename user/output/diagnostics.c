/* What the user must know whatever the outputs are: notes, and the closing line. */
#include "base/diag.h"
#include "base/units.h"
#include "output/formats.h"

/* A job with many short-lived children would bury everything else. */
#define MAX_NOTES_ON_PROCESSES 20

struct diagnostics {
    struct observer observer;
    const writer_list *writers;
    bool is_replay;
    uint64_t notes_on_processes, windows;
    bool is_merged, fell_behind;
    struct table said; /* in a merge, by the hash of the text */
};

static void flush_outputs(const struct diagnostics *diagnostics)
{
    vec_each (writer, diagnostics->writers)
        writer__flush(*writer);
}

static void start(struct observer *observer, const struct trace_info *info)
{
    ((struct diagnostics *)observer)->is_merged = info->stream_count > 1;
}

static void note(struct observer *observer, const struct trace_note *note)
{
    struct diagnostics *diagnostics = (void *)observer;
    diagnostics->windows += !strcmp(note->kind, "window");
    diagnostics->fell_behind |= !strcmp(note->kind, "behind");
    if (diagnostics->is_replay &&
        (!strcmp(note->kind, "attached") || !strcmp(note->kind, "counters")))
        return;
    /* Every rank of a job says the same. */
    uint64_t hash = hash_bytes(note->text, strlen(note->text));
    if (table__get(&diagnostics->said, hash, 0))
        return;
    bool is_on_one = note->pid || (diagnostics->is_merged && note->time_ns);
    if (is_on_one && ++diagnostics->notes_on_processes > MAX_NOTES_ON_PROCESSES)
        return;
    if (diagnostics->is_merged && !note->pid)
        table__put(&diagnostics->said, hash, 0, diagnostics);
    flush_outputs(diagnostics);
    if (diagnostics->is_merged && note->host)
        diag("%s: %s", note->host, note->text);
    else
        diag("%s", note->text);
}

static void finish(struct observer *observer, const struct trace_totals *totals)
{
    struct diagnostics *diagnostics = (void *)observer;
    flush_outputs(diagnostics);
    if (diagnostics->notes_on_processes > MAX_NOTES_ON_PROCESSES)
        diag("%s more notes on single processes are not shown here; JSON lines have them all",
             units__grouped(diagnostics->notes_on_processes - MAX_NOTES_ON_PROCESSES).text);
    if (totals->is_truncated)
        diag("%s recording is truncated: it was cut short, and ends at its last whole chunk",
             diagnostics->is_merged ? "at least one" : "the");
    if (!totals->calls && !totals->markers && totals->filtered_calls)
        diag("no calls to show: the filters hid all %s",
             units__grouped(totals->filtered_calls).text);

    struct buffer line = {0};
    buffer__printf(&line, "%s call%s, %s lost", units__grouped(totals->calls).text,
                   plural(totals->calls), units__grouped(totals->lost_calls).text);
    if (totals->lost_exits)
        buffer__printf(&line, ", %s with a lost return", units__grouped(totals->lost_exits).text);
    if (diagnostics->fell_behind)
        buffer__text(&line, " (an output fell behind: gputrace report shows the recording)");
    else if (totals->lost_calls || totals->lost_exits)
        buffer__text(&line, " (the ring was full: raise --ring-size, or trace less with -x)");
    if (totals->markers)
        buffer__printf(&line, ", %s marker%s", units__grouped(totals->markers).text,
                       plural(totals->markers));
    if (totals->filtered_calls)
        buffer__printf(&line, ", %s filtered out", units__grouped(totals->filtered_calls).text);
    if (diagnostics->windows)
        buffer__printf(&line, ", %s unprobed window%s", units__grouped(diagnostics->windows).text,
                       plural(diagnostics->windows));
    if (totals->has_overhead) {
        double percent = 100 * totals->overhead;
        buffer__printf(&line, ", estimated overhead %s%.*f%%",
                       totals->overhead < MAX_OVERHEAD ? "" : "over ", percent < 10, percent);
        if (*totals->costliest && percent >= 0.05)
            buffer__printf(&line, " (most for %s)", totals->costliest);
    }
    diag("%s", buffer__string(&line));
    buffer__free(&line);
}

static void release(struct observer *observer)
{
    table__free(&((struct diagnostics *)observer)->said, NULL);
    free(observer);
}

void diagnostics__add(struct audience *audience, const writer_list *writers, bool is_replay)
{
    static const struct observer_ops ops = {
        .start = start, .note = note, .finish = finish, .free = release};
    struct diagnostics diagnostics = {
        .observer = {&ops}, .writers = writers, .is_replay = is_replay};
    vec_push(&audience->observers, xmemdup(&diagnostics, sizeof(diagnostics)));
}
