#include "capture/explain.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#include "base/units.h"

#define MAX_DESCENDANTS_CHECKED 256

struct totals {
    size_t files, functions, left_out;
};

static struct totals count_probes(const struct watcher *watcher)
{
    struct totals totals = {0};
    vec_each (image, &watcher->targets.images.all) {
        const struct probe_set *set = (*image)->probe_sets[!(*image)->probe_sets[0]];
        totals.files += set != NULL;
        totals.functions += set ? set->functions : 0;
        totals.left_out += set ? set->left_out : 0;
    }
    return totals;
}

int explain__check_globs(const struct watcher *watcher, struct error *error)
{
    const struct session *session = watcher->session;
    const char *glob = selection_rules__unmatched(&session->rules, &session->rules.filter->only);
    struct totals totals = count_probes(watcher);
    /* A command has yet to load the libraries that would be detected. */
    bool more_will_come = session->settings->command && session->choice.detects;
    if (!glob || !totals.files || totals.functions || more_will_come)
        return 0;
    return error__set(error, -ENOENT,
                      "-f '%s' matches no function in %s%s; gputrace list --detail 3 shows their "
                      "names",
                      glob, watcher->targets.images.all.items[0]->name,
                      totals.files > 1 ? " or the other libraries" : "");
}

static void add_process(struct buffer *text, pid_t pid, const char *name)
{
    struct buffer comm = {0};
    if (!name)
        name = procfs__read(&comm, pid, "comm");
    buffer__printf(text, "%d %.*s", pid, (int)strcspn(name, "\n"), name);
    long rank = procfs__rank(pid);
    if (rank >= 0)
        buffer__printf(text, " (rank %ld)", rank);
    buffer__free(&comm);
}

static void add_subject(struct buffer *text, const struct watcher *watcher)
{
    const struct capture_settings *settings = watcher->session->settings;
    if (settings->command)
        add_process(text, watcher->command, base_name(settings->command[0]));
    for (size_t i = 0; i < settings->pids.count && i < 4; i++) {
        buffer__text(text, i ? ", " : "");
        add_process(text, settings->pids.items[i], NULL);
    }
    if (settings->pids.count > 4)
        buffer__printf(text, " and %zu more", settings->pids.count - 4);
    if (capture_settings__trace_everyone(settings)) {
        buffer__text(text, watcher->session->invoker->is_root ? "every process that uses"
                                                              : "each of your processes that uses");
        vec_each (typed, &settings->libraries)
            buffer__printf(text, "%s %s", typed == settings->libraries.items ? "" : " or", *typed);
    }
}

static void add_libraries(struct buffer *text, const struct attachments *attachments)
{
    struct table listed = {0};
    vec_each (each, &attachments->all) {
        if (table__put(&listed, (uintptr_t)(*each)->image, 0, *each))
            continue;
        buffer__text(text, listed.count == 1 ? ": " : "; ");
        attachment__describe(*each, text);
    }
    table__free(&listed, NULL);
}

static void note_counters(struct outbox *outbox, const struct counter_plan *counters)
{
    if (counters->fallback_reason && counters->event_count)
        outbox__note(outbox, "counters", 0,
                     "no hardware counters (%s); using the software events %s and %s",
                     counters->fallback_reason, counters->names[0], counters->names[1]);
    else if (counters->fallback_reason)
        outbox__note(outbox, "counters", 0, "no counters (%s)", counters->fallback_reason);
    if (counters->is_multiplexed)
        outbox__note(outbox, "counters", 0,
                     "the hardware cannot count all of these at once, so they take turns: counts "
                     "marked ~ are scaled up, and a short call may have none");
    for (size_t i = 0; i < counters->count; i++)
        if (counters->layout.recipes[i].is_approximate && !strncmp(counters->names[i], "PAPI_", 5))
            outbox__note(outbox, "counters", 0,
                         "%s is approximate: it is the nearest of perf's generic events",
                         counters->names[i]);
}

static void add_children(pid_list *found, pid_t pid)
{
    pid_list threads = {0};
    struct buffer children = {0};
    char path[64];
    snprintf(path, sizeof(path), "/proc/%d/task", pid);
    procfs__list(&threads, path);
    vec_each (tid, &threads) {
        snprintf(path, sizeof(path), "task/%d/children", *tid);
        for (char *at = procfs__read(&children, pid, path); *at >= '0' && *at <= '9'; at++)
            vec_push(found, (pid_t)strtol(at, &at, 10));
    }
    vec_free(&threads);
    buffer__free(&children);
}

/* The usual mistake is the pid of a launcher or a wrapper script. */
static void note_running_descendants(struct watcher *watcher)
{
    struct session *session = watcher->session;
    pid_list family = {0};
    struct buffer users = {0};
    vec_each (pid, &session->settings->pids)
        add_children(&family, *pid);
    for (size_t i = 0; i < family.count && i < MAX_DESCENDANTS_CHECKED; i++) {
        pid_t pid = family.items[i];
        struct gt_process process;
        add_children(&family, pid);
        if (pid != getpid() && !programs__get_process(session->programs, pid, &process) &&
            watcher__finds_library_in(watcher, pid))
            buffer__printf(&users, "%s%d", users.size ? "," : "", pid);
    }
    if (users.size)
        outbox__note(&session->outbox, "info", 0,
                     "descendants that were running already use such a library too, and are not "
                     "traced; for them, add -p %.1000s",
                     buffer__string(&users));
    vec_free(&family);
    buffer__free(&users);
}

static void note_unmatched_globs(struct session *session, const char *option,
                                 const string_list *globs)
{
    vec_each (glob, globs)
        if (!name_table__get(session->rules.matched_globs, *glob))
            outbox__note(&session->outbox, "info", 0,
                         "%s '%s' matches no function; gputrace list --detail 3 shows their names",
                         option, *glob);
}

void explain__start(struct watcher *watcher, const struct counter_plan *counters)
{
    struct session *session = watcher->session;
    const struct capture_settings *settings = session->settings;
    note_counters(&session->outbox, counters);
    if (!session->features.page_in)
        outbox__note(&session->outbox, "info", 0,
                     "this kernel has no sleepable uprobes, so a string in a page that the target "
                     "has not touched yet reads as unknown");
    if (!watcher->map_events && watcher->hold.listener < 0)
        outbox__note(&session->outbox, "info", 0,
                     "perf_event does not report mappings here, so new libraries and children are "
                     "found by polling, and short-lived ones may be missed");
    if (settings->pids.count && !count_probes(watcher).files)
        outbox__note(&session->outbox, "info", 0,
                     "no library to trace is loaded yet, so waiting for one");
    if (!settings->no_children)
        note_running_descendants(watcher);

    struct buffer text = {0};
    add_subject(&text, watcher);
    add_libraries(&text, &watcher->targets.attachments);
    watcher->targets.attachments.announces = true;
    outbox__note(&session->outbox, "attached", 0, "tracing %s", buffer__string(&text));
    buffer__free(&text);
}

static void explain_empty(struct watcher *watcher)
{
    struct outbox *outbox = &watcher->session->outbox;
    struct totals totals = count_probes(watcher);
    if (!totals.files && watcher->session->choice.detects)
        outbox__note(
            outbox, "info", 0,
            "no calls: no known GPU or solver library was loaded (a stripped program hides "
            "a static one); --uprobe-lib traces any other library");
    else if (!totals.files)
        outbox__note(outbox, "info", 0, "no calls: nothing was probed");
    else if (!totals.functions)
        outbox__note(outbox, "info", 0,
                     "no calls: no function was chosen; gputrace list with the same options shows "
                     "why, and -f, -x, --channel and --detail change that");
    else
        outbox__note(outbox, "info", 0,
                     "no calls: none of the %zu probed function%s was called while tracing%s",
                     totals.functions, plural(totals.functions),
                     totals.left_out ? "; --detail 3 adds queries and polls" : "");
}

void explain__end(struct watcher *watcher, const struct gt_losses *losses, bool saw_calls)
{
    struct session *session = watcher->session;
    struct outbox *outbox = &session->outbox;
    vec_each (named, &session->choice.named)
        if (!named->was_seen)
            outbox__note(outbox, "info", 0,
                         "%s was never loaded; check the name that --uprobe-lib was given",
                         named->typed);
    if (count_probes(watcher).files) {
        note_unmatched_globs(session, "-f", &session->rules.filter->only);
        note_unmatched_globs(session, "-x", &session->settings->filter.never);
    }
    if (losses->processes)
        outbox__note(outbox, "skipped", 0,
                     "too many processes at once: %llu could not be followed, and their calls are "
                     "not counted",
                     losses->processes);
    if (session->spaces.has_run_out)
        outbox__note(
            outbox, "info", 0,
            "too many files were mapped at once, so some callers have no names; raise ulimit -n");
    if (losses->no_memory)
        outbox__note(
            outbox, "info", 0,
            "%llu of the lost calls were lost because the kernel had no memory at hand for "
            "a new thread, not because the ring was full",
            losses->no_memory);
    if (losses->frames)
        outbox__note(outbox, "info", 0,
                     "%llu calls have no duration because too many were open at once, or had left "
                     "without a return; leave some functions out with -x",
                     losses->frames);
    if (losses->samples)
        outbox__note(outbox, "info", 0,
                     "%llu samples were dropped; sample less often, or raise --ring-size",
                     losses->samples);
    if (losses->denied)
        outbox__note(outbox, "skipped", 0,
                     "%llu calls are left out because you may not debug the process that made "
                     "them; sudo traces those too",
                     losses->denied);
    if (!saw_calls && !losses->calls)
        explain_empty(watcher);
}
