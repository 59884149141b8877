#include "trace/merge.h"

#include <errno.h>

#include "base/units.h"

/* Taking turns record by record spends most of the time on cache misses, and hosts' clocks seldom
 * agree better than this anyway. */
#define TURN_NS NS_PER_MS
/* More than the ranks of a short job start apart. */
#define SEPARATE_RUNS_NS (10 * NS_PER_S)

struct source {
    struct recording *recording;
    const char *name;
    struct gt_header *start; /* NULL if it was cut short before that */
    struct trace_info info;
    uint64_t part;           /* 0 unless it was rotated */
    struct source *follower; /* the next part */
    bool follows, is_joining;

    struct trace *trace;
    bool owns_trace;
    const struct gt_header *waiting; /* read, but not yet due */
    uint64_t offset_ns, due_ns;
    unsigned index;
};

struct merge {
    struct audience *audience;
    struct definitions definitions;
    VEC(struct source) sources;
    VEC(struct source *) heap; /* the one that is due first is at the top */
    struct trace_info info;
    bool has_begun;
};

struct merge *merge__new(struct audience *audience, const struct function_filter *filter)
{
    struct merge *merge = xcalloc(1, sizeof(*merge));
    merge->audience = audience;
    merge->definitions.probes.filter = filter;
    return merge;
}

int merge__add(struct merge *merge, struct recording *recording, struct error *error)
{
    struct source source = {.recording = recording, .name = recording__name(recording)};
    const struct gt_header *first;
    int result = recording__next(recording, &first, error);
    if (result < 0) {
        recording__close(recording);
        return result;
    }
    if (result && first->kind == RECORD_START) {
        source.start = xmemdup(first, first->size);
        source.part = record__number(first, TAG_PART, 0);
    }
    trace_info__read(&source.info, source.start);
    recording__rewind(recording);
    vec_push(&merge->sources, source);
    return 0;
}

static int compare_runs(const struct source *a, const struct source *b)
{
    if (!a->start || !b->start)
        return a->start || b->start ? COMPARE(!a->start, !b->start) : strcmp(a->name, b->name);
    int order = COMPARE(a->info.realtime_ns, b->info.realtime_ns);
    order = order ? order : COMPARE(a->start->time_ns, b->start->time_ns);
    return order ? order : strcmp(a->info.host, b->info.host);
}

static int by_run_and_part(const void *left, const void *right)
{
    const struct source *a = left, *b = right;
    int order = compare_runs(a, b);
    return order ? order : COMPARE(a->part, b->part);
}

/* Those that every recording with any counters has. */
static void choose_counters(struct merge *merge)
{
    struct trace_info *info = &merge->info;
    bool has_some = false;
    vec_each (source, &merge->sources) {
        if (!source->info.counter_count)
            continue;
        const struct trace_info so_far = has_some ? *info : source->info;
        has_some = true;
        info->counter_count = 0;
        info->layout = so_far.layout;
        for (unsigned i = 0; i < so_far.counter_count; i++) {
            if (trace_info__counter(&source->info, so_far.counters[i]) < 0)
                continue;
            info->layout.recipes[info->counter_count] = so_far.layout.recipes[i];
            info->counters[info->counter_count++] = so_far.counters[i];
        }
    }
}

static void describe(struct merge *merge)
{
    struct trace_info *info = &merge->info;
    trace_info__read(info, merge->sources.count ? merge->sources.items[0].start : NULL);
    info->stream_count = 0;
    vec_each (source, &merge->sources) {
        info->stream_count += !source->follows;
        if (source->start && strcmp(source->info.host, info->host) != 0)
            info->host = "";
        if (source->start && strcmp(source->info.kernel, info->kernel) != 0)
            info->kernel = "";
        source->offset_ns = source->start ? source->info.realtime_ns - info->realtime_ns : 0;
    }
    choose_counters(merge);
}

int merge__arrange(struct merge *merge, struct error *error)
{
    vec_sort(&merge->sources, by_run_and_part);
    for (unsigned i = 1; i < merge->sources.count; i++) {
        struct source *source = &merge->sources.items[i], *before = source - 1;
        source->index = i;
        if (!by_run_and_part(before, source))
            return error__set(error, -EINVAL, "%s and %s are the same recording; give it once",
                              before->name, source->name);
        source->follows = !compare_runs(before, source) && source->part == before->part + 1;
        before->follower = source->follows ? source : NULL;
    }
    describe(merge);
    return 0;
}

static bool is_earlier(const struct source *a, const struct source *b)
{
    uint64_t turn = a->due_ns / TURN_NS, other = b->due_ns / TURN_NS;
    return turn != other ? turn < other : a->index < b->index;
}

static void sink_top(struct merge *merge)
{
    struct source **heap = merge->heap.items;
    for (size_t at = 0, child; (child = 2 * at + 1) < merge->heap.count; at = child) {
        child += child + 1 < merge->heap.count && is_earlier(heap[child + 1], heap[child]);
        if (!is_earlier(heap[child], heap[at]))
            return;
        struct source *later = heap[at];
        heap[at] = heap[child];
        heap[child] = later;
    }
}

static void note_counters(struct merge *merge)
{
    size_t differing = 0;
    const struct source *example = NULL;
    vec_each (source, &merge->sources)
        if (source->start && source->info.counter_count != merge->info.counter_count &&
            !differing++)
            example = source;
    if (example)
        audience__note(merge->audience, &(struct trace_note){.kind = "info"},
                       "the recordings have different counters, so only the %u that they share are "
                       "shown, and none for a recording that had none; report %s alone for its own",
                       merge->info.counter_count, example->name);
}

static int by_due_time(const void *a, const void *b)
{
    return is_earlier(*(struct source *const *)a, *(struct source *const *)b) ? -1 : 1;
}

/* Several streams would each need a thread, and twice the memory. */
static void read_ahead_if_alone(struct merge *merge)
{
    if (merge->heap.count == 1)
        recording__read_ahead(merge->heap.items[0]->recording);
}

static void begin(struct merge *merge)
{
    merge->has_begun = true;
    audience__start(merge->audience, &merge->info);
    note_counters(merge);
    vec_each (source, &merge->sources) {
        source->due_ns = source->offset_ns;
        if (!source->follows)
            vec_push(&merge->heap, source);
    }
    vec_sort(&merge->heap, by_due_time);
    read_ahead_if_alone(merge);
}

/* A pattern such as run.* also matches what an earlier job with more ranks left behind. */
static void note_separate_run(struct merge *merge, const struct source *source)
{
    uint64_t ended_ns = merge->audience->totals.duration_ns;
    if (!merge->audience->open.count && source->offset_ns > ended_ns + SEPARATE_RUNS_NS)
        audience__note(
            merge->audience, &(struct trace_note){.kind = "info", .time_ns = source->offset_ns},
            "%s began %s after %s and all before it had ended; they are from different "
            "runs, or their hosts' clocks disagree",
            source->name, units__time(source->offset_ns - ended_ns).text, source[-1].name);
}

static struct trace *trace_for(struct merge *merge, struct source *source)
{
    if (!source->trace) {
        note_separate_run(merge, source);
        struct trace_place place = {&merge->definitions, &merge->info, source->index,
                                    source->offset_ns};
        source->trace = trace__new_merged(merge->audience, &place);
        source->owns_trace = true;
    }
    return source->trace;
}

/* The top source has no more. After a clean cut its follower goes on with the same calls open. */
static void retire(struct merge *merge, bool joins_follower)
{
    struct source *source = merge->heap.items[0], *follower = source->follower;
    recording__skip_rest(source->recording);
    if (joins_follower) {
        follower->trace = source->trace;
        follower->is_joining = true;
    } else if (!trace__end(trace_for(merge, source)) && merge->sources.count > 1) {
        audience__note(merge->audience,
                       &(struct trace_note){.kind = "truncated", .time_ns = source->due_ns},
                       "%s was cut short, and ends at its last whole chunk", source->name);
    }
    if (follower)
        follower->due_ns = source->due_ns;
    merge->heap.items[0] = follower ? follower : merge->heap.items[--merge->heap.count];
    read_ahead_if_alone(merge);
}

static int take(struct merge *merge, struct source *source, struct error *error)
{
    const struct gt_header *record = source->waiting;
    source->waiting = NULL;
    if (source->is_joining) {
        source->is_joining = record->kind != RECORD_RESUME;
    } else if (record->kind == RECORD_CUT && source->follower) {
        retire(merge, true);
        return 0;
    } else if (trace__take(trace_for(merge, source), record, error)) {
        retire(merge, false);
        return error__set(error, -EBADMSG,
                          "%s is damaged: %s; only what comes before that was replayed",
                          source->name, error->text);
    }
    return 0;
}

static int fetch(struct merge *merge, struct source *source, struct error *error)
{
    int result = recording__next(source->recording, &source->waiting, error);
    if (result <= 0) {
        retire(merge, false);
        return result;
    }
    const struct gt_header *record = source->waiting;
    if (source->start && record__tells_time(record) && record->time_ns > source->start->time_ns)
        source->due_ns = source->offset_ns + (record->time_ns - source->start->time_ns);
    return 0;
}

int merge__step(struct merge *merge, unsigned records, struct error *error)
{
    if (!merge->has_begun)
        begin(merge);
    int result = 0;
    while (!result && records && merge->heap.count) {
        struct source *source = merge->heap.items[0];
        records -= source->waiting != NULL;
        result = source->waiting ? take(merge, source, error) : fetch(merge, source, error);
        if (merge->heap.count > 1)
            sink_top(merge);
    }
    return result ? result : merge->heap.count > 0;
}

int merge__percent(const struct merge *merge)
{
    uint64_t read = 0, size = 0;
    vec_each (source, &merge->sources) {
        if (!recording__size(source->recording))
            return -1;
        read += recording__position(source->recording);
        size += recording__size(source->recording);
    }
    return read < size ? (int)(100 * read / size) : 100;
}

void merge__finish(struct merge *merge)
{
    if (!merge->has_begun)
        begin(merge);
    vec_each (source, &merge->heap)
        trace__end(trace_for(merge, *source));
    merge->heap.count = 0;
    audience__tell(merge->audience, finish, &merge->audience->totals);
}

const struct probes *merge__probes(const struct merge *merge)
{
    return &merge->definitions.probes;
}

void merge__free(struct merge *merge)
{
    vec_each (source, &merge->sources) {
        if (source->owns_trace)
            trace__free(source->trace);
        recording__close(source->recording);
        free(source->start);
    }
    vec_free(&merge->sources);
    vec_free(&merge->heap);
    definitions__free(&merge->definitions);
    free(merge);
}
