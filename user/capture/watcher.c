#include "capture/watcher.h"

#include <errno.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/diag.h"
#include "base/units.h"
#include "base/worker.h"
#include "capture/frames.h"

#define SWEEP_MS 250
#define POLL_MS 50
/* perf reports every thread on the machine. Waking for each slows a program that makes many. */
#define DEAF_MS 5
/* How long a command's children have to load a library after it has ended. */
#define STRAGGLER_NS (400 * NS_PER_MS)

void watcher__init(struct watcher *watcher, struct session *session)
{
    *watcher = (struct watcher){
        .session = session,
        .hold.listener = -1,
        .first_pidfd = -1,
        .stop_fd = eventfd(0, EFD_CLOEXEC),
        .finished_fd = eventfd(0, EFD_CLOEXEC),
        .map_events = session->features.map_events ? map_events__open() : NULL,
        .polled_ns = clock_ns(CLOCK_MONOTONIC),
    };
    targets__init(&watcher->targets, session);
}

static bool traces_everyone(const struct watcher *watcher)
{
    return capture_settings__trace_everyone(watcher->session->settings);
}

static bool is_traced(const struct watcher *watcher, pid_t pid)
{
    struct gt_process process;
    return programs__get_process(watcher->session->programs, pid, &process);
}

bool watcher__finds_library_in(const struct watcher *watcher, pid_t pid)
{
    mapping_list mappings = {0};
    mappings__read(&mappings, pid);
    bool found = false;
    vec_each (mapping, &mappings)
        found = found || library_choice__suggests(&watcher->session->choice, mapping->path);
    mappings__free(&mappings);
    return found;
}

void watcher__scan_all(struct watcher *watcher, uint64_t since_ns)
{
    pid_list pids = {0};
    if (traces_everyone(watcher))
        procfs__list(&pids, "/proc");
    else
        programs__list_processes(watcher->session->programs, &pids);
    vec_each (pid, &pids)
        if (!traces_everyone(watcher) ||
            (*pid != getpid() && watcher__finds_library_in(watcher, *pid)))
            targets__scan(&watcher->targets, *pid, since_ns, NULL);
    vec_free(&pids);
}

static uint64_t end_or_now(const struct watcher *watcher, pid_t pid)
{
    uint64_t end_ns = programs__process_end(watcher->session->programs, pid);
    return end_ns ? end_ns : clock_ns(CLOCK_MONOTONIC);
}

static void scan_for(struct watcher *watcher, const struct map_event *event)
{
    const struct target *target = targets__find(&watcher->targets, event->pid);
    if (!target || target->scanned_ns < event->time_ns)
        targets__scan(&watcher->targets, event->pid, event->time_ns, NULL);
}

static void handle_mapping(struct watcher *watcher, const struct map_event *event)
{
    struct targets *targets = &watcher->targets;
    bool is_likely = library_choice__suggests(&watcher->session->choice, event->path);
    /* Before the scan, which forgets a process that has ended. */
    const struct target *target = targets__find(targets, event->pid);
    if (traces_everyone(watcher) && !is_likely && !target)
        return;
    bool was_covered =
        attachments__cover(&targets->attachments, event->path, event->pid, event->time_ns) ||
        (!(target && target->has_own_links) &&
         attachments__cover(&targets->attachments, event->path, 0, event->time_ns));
    bool was_seen = target && target__has_mapping_at(target, event->start);
    scan_for(watcher, event);
    target = targets__find(targets, event->pid);
    if (is_likely && !was_covered && !was_seen &&
        !(target && target__has_mapping_at(target, event->start)))
        windows__add(&targets->windows, event->pid, base_name(event->path), event->time_ns,
                     end_or_now(watcher, event->pid));
}

/* A child has its parent's libraries, but not the links that were filtered to the parent. */
static void handle_fork(struct watcher *watcher, const struct map_event *event)
{
    struct targets *targets = &watcher->targets;
    if (programs__was_spawned(watcher->session->programs, event->pid))
        return;
    VEC(const struct probed_image *) inherited = {0};
    vec_each (each, &targets->attachments.all)
        if ((*each)->pid == event->parent && (*each)->set->functions &&
            !attachments__cover(&targets->attachments, (*each)->image->path, 0, event->time_ns))
            vec_push(&inherited, (*each)->image);
    if (inherited.count || watcher->session->settings->pids.count)
        scan_for(watcher, event);
    const struct target *child = targets__find(targets, event->pid);
    vec_each (image, &inherited)
        if (!child || !child->has_libraries)
            outbox__window(&watcher->session->outbox, event->pid, (*image)->name, event->time_ns,
                           end_or_now(watcher, event->pid));
    vec_free(&inherited);
}

/* perf reports a fork a moment before the tracepoint that adds the child to the traced set. */
static void await_child(const struct watcher *watcher, const struct map_event *event)
{
    const struct session *session = watcher->session;
    if (event->kind != MAP_EVENT_FORKED || !session->settings->pids.count ||
        session->settings->no_children || !is_traced(watcher, event->parent))
        return;
    while (!is_traced(watcher, event->pid) &&
           !programs__process_end(session->programs, event->pid) &&
           clock_ns(CLOCK_MONOTONIC) < event->time_ns + NS_PER_S)
        usleep(200);
}

static bool concerns_us(const struct watcher *watcher, const struct map_event *event)
{
    const struct session *session = watcher->session;
    if (traces_everyone(watcher))
        return event->kind == MAP_EVENT_MAPPED && event->pid && event->pid != getpid() &&
               invoker__may_debug(session->invoker, event->pid);
    await_child(watcher, event);
    return is_traced(watcher, event->pid) ||
           programs__process_end(session->programs, event->pid) >= event->time_ns;
}

/* False if there was nothing but threads that began or ended. */
static bool handle_map_events(struct watcher *watcher)
{
    uint64_t previous_ns = watcher->polled_ns;
    watcher->polled_ns = clock_ns(CLOCK_MONOTONIC);
    map_event_list events = {0};
    map_events__read(watcher->map_events, &events);
    vec_each (event, &events) {
        if (event->kind == MAP_EVENTS_LOST) {
            outbox__note(&watcher->session->outbox, "info", 0,
                         "the machine started processes faster than they could be followed; "
                         "a short-lived one's libraries may have gone unnoticed");
            watcher__scan_all(watcher, previous_ns);
        } else if (concerns_us(watcher, event)) {
            (event->kind == MAP_EVENT_MAPPED ? handle_mapping : handle_fork)(watcher, event);
        }
    }
    bool had_any = events.count;
    map_event_list__free(&events);
    return had_any;
}

static void serve_holds(struct watcher *watcher)
{
    pid_t pid;
    /* Bounded, so that a flood of connections cannot keep the thread from stopping. */
    for (int served = 0, connection;
         served < 256 && (connection = hold__accept(&watcher->hold, &pid)) >= 0; served++) {
        bool is_ours = is_traced(watcher, pid);
        if (is_ours)
            targets__scan(&watcher->targets, pid, NOTHING_MISSED, NULL);
        debug(DEBUG_LAUNCH, "releasing pid %d", pid);
        if (hold__release(connection))
            windows__cancel(&watcher->targets.windows, pid);
        else if (is_ours && is_traced(watcher, pid))
            outbox__note(&watcher->session->outbox, "info", pid,
                         "pid %d stopped waiting for the tracer; calls just after it loaded a "
                         "library may have been missed",
                         pid);
    }
}

/* A daemon that a job script started must not keep the trace, and so the script, from ending. */
static bool command_is_over(struct watcher *watcher, const pid_list *remaining)
{
    if (!watcher->command_ended_ns ||
        clock_ns(CLOCK_MONOTONIC) < watcher->command_ended_ns + STRAGGLER_NS)
        return false;
    pid_t user = 0;
    vec_each (pid, remaining) {
        targets__scan(&watcher->targets, *pid, NOTHING_MISSED, NULL);
        const struct target *target = targets__find(&watcher->targets, *pid);
        if (target && target->has_libraries)
            user = *pid;
    }
    if (!user)
        outbox__note(&watcher->session->outbox, "detached", 0,
                     "the command has ended; %zu process%s that it left running, such as pid %d, "
                     "will not be traced",
                     remaining->count, remaining->count == 1 ? "" : "es", remaining->items[0]);
    else if (!watcher->has_announced_stragglers)
        outbox__note(&watcher->session->outbox, "info", user,
                     "the command has ended, but its descendant %d is still being traced; "
                     "Ctrl-C stops that",
                     user);
    watcher->has_announced_stragglers = true;
    return !user;
}

static bool is_over(struct watcher *watcher)
{
    if (traces_everyone(watcher))
        return false;
    pid_list remaining = {0};
    programs__list_processes(watcher->session->programs, &remaining);
    bool over = !remaining.count || command_is_over(watcher, &remaining);
    vec_free(&remaining);
    return over;
}

static void sweep(struct watcher *watcher, uint64_t now_ns)
{
    if (!watcher->map_events) {
        watcher__scan_all(watcher, watcher->polled_ns);
        watcher->polled_ns = now_ns;
    }
    targets__sweep(&watcher->targets, watcher->swept_ns);
    watcher->swept_ns = now_ns;
    windows__expire(&watcher->targets.windows, now_ns);
    if (!watcher->session->is_halted)
        frames__sweep(watcher->session->programs, &watcher->left_frames);
    if (!watcher->is_finished && is_over(watcher)) {
        watcher->is_finished = true;
        eventfd_write(watcher->finished_fd, 1);
    }
}

/* The reader may be blocked on an output for long, and the program should not pay meanwhile. */
static void let_go(struct watcher *watcher)
{
    hold__close(&watcher->hold);
    attachments__unlink_all(&watcher->targets.attachments, &watcher->targets.closing);
    links__close_detached(&watcher->targets.closing);
}

static void *watch(void *context)
{
    struct watcher *watcher = context;
    enum {
        STOP,
        HOLD,
        MAPS,
        CHANGES,
        FIRST,
        SOURCES
    };
    struct pollfd sources[SOURCES] = {
        [STOP] = {watcher->stop_fd, POLLIN, 0},
        [HOLD] = {watcher->hold.listener, POLLIN, 0},
        [MAPS] = {watcher->map_events ? map_events__fd(watcher->map_events) : -1, POLLIN, 0},
        [CHANGES] = {watcher->targets.images.watcher, POLLIN, 0},
        [FIRST] = {watcher->first_pidfd, POLLIN, 0},
    };
    int period_ms = watcher->map_events || traces_everyone(watcher) ? SWEEP_MS : POLL_MS;
    bool is_deaf = false;
    for (uint64_t swept_ns = 0; !sources[STOP].revents;) {
        int timeout_ms = sources[FIRST].fd < 0 && watcher->command ? POLL_MS : period_ms;
        sources[MAPS].events = is_deaf ? 0 : POLLIN;
        poll(sources, SOURCES, is_deaf ? DEAF_MS : timeout_ms);
        if (watcher->session->is_halted) {
            let_go(watcher);
            break;
        }
        if (sources[CHANGES].revents) {
            images__read_changes(&watcher->targets.images);
            attachments__drop_overwritten(&watcher->targets.attachments);
        }
        uint64_t woken_ns = clock_ns(CLOCK_MONOTONIC);
        if (sources[HOLD].revents)
            serve_holds(watcher);
        bool is_soon = woken_ns - watcher->polled_ns < DEAF_MS * NS_PER_MS;
        is_deaf =
            watcher->map_events && !handle_map_events(watcher) && sources[MAPS].revents && is_soon;
        uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);
        /* Also one that asked while its new mappings were being dealt with. */
        if (sources[HOLD].revents || poll(&sources[HOLD], 1, 0) > 0)
            watcher->held_ns += now_ns - woken_ns;
        if (sources[FIRST].revents) {
            sources[FIRST].fd = -1;
            watcher->command_ended_ns = watcher->command ? now_ns : 0;
            swept_ns = 0;
        }
        if (now_ns - swept_ns >= (uint64_t)period_ms * NS_PER_MS) {
            swept_ns = now_ns;
            sweep(watcher, now_ns);
        }
    }
    return NULL;
}

int watcher__start(struct watcher *watcher, struct error *error)
{
    const pid_list *pids = &watcher->session->settings->pids;
    pid_t first = pids->count ? pids->items[0] : watcher->command;
    if (first && watcher->first_pidfd < 0)
        watcher->first_pidfd = (int)syscall(SYS_pidfd_open, first, 0);
    watcher->is_running = thread__start(&watcher->thread, watch, watcher);
    return watcher->is_running
               ? 0
               : error__set(error, -EAGAIN, "cannot start a thread; raise ulimit -u");
}

void watcher__suspend(struct watcher *watcher)
{
    if (!watcher->is_running)
        return;
    eventfd_t unused;
    eventfd_write(watcher->stop_fd, 1);
    pthread_join(watcher->thread, NULL);
    eventfd_read(watcher->stop_fd, &unused);
    watcher->is_running = false;
}

void watcher__stop(struct watcher *watcher)
{
    bool was_running = watcher->is_running;
    watcher__suspend(watcher);
    /* Once returns are not recorded, a call that returned would pass for one that was left. */
    if (was_running && !watcher->session->is_halted)
        frames__sweep(watcher->session->programs, &watcher->left_frames);
    hold__close(&watcher->hold);
    windows__expire(&watcher->targets.windows, UINT64_MAX);
}

void watcher__free(struct watcher *watcher, fd_list *closing)
{
    watcher__stop(watcher);
    targets__free(&watcher->targets, closing);
    map_events__close(watcher->map_events);
    table__free(&watcher->left_frames, NULL);
    close(watcher->stop_fd);
    close(watcher->finished_fd);
    if (watcher->first_pidfd >= 0)
        close(watcher->first_pidfd);
}
