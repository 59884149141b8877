/* The first attachments, in each of the three modes. */
#include <errno.h>
#include <unistd.h>

#include "agent/hold_protocol.h"
#include "base/units.h"
#include "capture/capture_private.h"

static int check_target(const struct invoker *invoker, pid_t pid, struct error *error)
{
    long process = procfs__status_number(pid, "Tgid");
    if (process < 0)
        return error__set(error, -ESRCH, "no process has pid %d; ps or pgrep shows the right one",
                          pid);
    if (process != pid)
        return error__set(error, -ESRCH, "%d is a thread; give its process, -p %ld", pid, process);
    if (pid == getpid())
        return error__set(error, -EINVAL, "pid %d is gputrace itself; name another process", pid);
    if (procfs__status_number(pid, "VmSize") < 0 && procfs__status_number(pid, "Threads") <= 1)
        return error__set(error, -ESRCH,
                          "pid %d has ended or is a kernel thread; name a running program", pid);
    if (!invoker__may_debug(invoker, pid))
        return error__set(error, -EPERM,
                          "no permission to debug pid %d, and so none to trace it; use sudo", pid);
    return 0;
}

int capture__check_permission(const struct capture_inputs *inputs, struct error *error)
{
    int result = privilege__check_for_tracing(error);
    vec_each (pid, &inputs->settings->pids)
        if (!result)
            result = check_target(inputs->invoker, *pid, error);
    if (result || inputs->invoker->is_root || !capture_settings__trace_everyone(inputs->settings))
        return result;
    struct buffer scope = {0};
    buffer__read_file(&scope, "/proc/sys/kernel/yama/ptrace_scope", 16);
    if (strtol(buffer__string(&scope), NULL, 10) > 0)
        result = error__set(error, -EPERM,
                            "kernel.yama.ptrace_scope lets you debug only what you launch; "
                            "give a command, or use sudo");
    buffer__free(&scope);
    return result;
}

static int add_process(struct session *session, pid_t pid, struct error *error)
{
    int result = programs__set_process(session->programs, pid, &(struct gt_process){0}, true);
    if (result)
        return error__set(error, result, "cannot follow pid %d: %s; name fewer processes", pid,
                          strerror(-result));
    /* Had it ended just before, nothing would ever take it out again. */
    return check_target(session->invoker, pid, error);
}

/* Probing a file before it is loaded leaves no window. A bare name stands for whichever copies a
 * process does load, so there the search is only a good guess. */
static int prepare_named_files(struct capture *capture, pid_t pid, struct error *error)
{
    const struct capture_settings *settings = capture->session.settings;
    vec_each (named, &capture->session.choice.named) {
        bool is_guess = !named->is_path && pid;
        if (is_guess && (named->was_seen || (settings->command && !settings->no_hold)))
            continue;
        for (size_t i = 0; i < named->files.count && !(is_guess && i); i++) {
            int result =
                targets__prepare_file(&capture->watcher.targets, pid, named->files.items[i], error);
            if (result)
                return result;
        }
    }
    return 0;
}

static void keep(void *records, const struct gt_header *record)
{
    buffer__add(records, record, record->size);
}

/* By way of the outbox, since the sink is not ready yet. */
static void report_calls_in_progress(struct capture *capture, struct thread_stacks *stacks)
{
    struct buffer records = {0};
    struct record_sink sink = capture->namer.sink;
    capture->namer.sink = (struct record_sink){keep, &records};
    in_progress__report(stacks, &capture->namer, &capture->in_progress);
    capture->namer.sink = sink;
    outbox__post(&capture->session.outbox, &records);
    if (stacks->missed)
        outbox__note(
            &capture->session.outbox, "skipped", 0,
            "the stack of %zu thread%s could not be read to its end, so a call that was already in "
            "progress there may not be shown",
            stacks->missed, plural(stacks->missed));
}

static int attach_to_running(struct capture *capture, struct error *error)
{
    struct session *session = &capture->session;
    int result = 0;
    vec_each (pid, &session->settings->pids)
        if (!result)
            result = add_process(session, *pid, error);
    vec_each (pid, &session->settings->pids)
        if (!result)
            result = targets__plan(&capture->watcher.targets, *pid, error);
    if (result)
        return result;
    struct thread_stacks stacks;
    thread_stacks__take(&stacks, session->programs, &session->settings->pids);
    vec_each (pid, &session->settings->pids)
        if (!result)
            result = targets__scan(&capture->watcher.targets, *pid, NOTHING_MISSED, error);
    vec_each (pid, &session->settings->pids)
        if (!result)
            result = prepare_named_files(capture, *pid, error);
    if (!result)
        report_calls_in_progress(capture, &stacks);
    thread_stacks__free(&stacks);
    return result ? result : library_choice__check_found(&session->choice, error);
}

static int attach_to_everyone(struct capture *capture, struct error *error)
{
    int result = prepare_named_files(capture, 0, error);
    if (result)
        return result;
    watcher__scan_all(&capture->watcher, NOTHING_MISSED);
    return library_choice__check_found(&capture->session.choice, error);
}

static void make_room_for_tls(struct launch *launch, const struct invoker *invoker)
{
    static const char tunable[] = "glibc.rtld.optional_static_tls=";
    const char *theirs = invoker__getenv(invoker, "GLIBC_TUNABLES");
    const char *set = theirs ? strstr(theirs, tunable) : NULL;
    unsigned long usual = set ? strtoul(set + strlen(tunable), NULL, 0) : 512;
    char *setting = xasprintf("%s%lu", tunable, usual + HOLD_EXTRA_TLS_BYTES);
    launch__append_env(launch, "GLIBC_TUNABLES", setting);
    free(setting);
}

static int attach_to_command(struct capture *capture, const struct capture_inputs *inputs,
                             struct error *error)
{
    struct watcher *watcher = &capture->watcher;
    struct launch *launch = inputs->launch;
    if (!inputs->settings->no_hold && hold__open(&watcher->hold, error)) {
        outbox__note(&capture->session.outbox, "info", 0,
                     "%s, so a library's first calls may be missed", error->text);
    } else if (!inputs->settings->no_hold) {
        launch__append_env(launch, "LD_AUDIT", watcher->hold.library_path);
        launch__setenv(launch, HOLD_VARIABLE, watcher->hold.setting);
        make_room_for_tls(launch, inputs->invoker);
        watcher->targets.windows.expects_holds = true;
    }
    injection__prepare(launch, &capture->session);
    int result = launch__fork(launch, inputs->invoker, inputs->inherited, error);
    watcher->command = launch->pid;
    if (!result)
        result = programs__set_process(capture->session.programs, launch->pid,
                                       &(struct gt_process){0}, true);
    if (!result)
        result = prepare_named_files(capture, launch->pid, error);
    /* A static program has no linker to hold it. A script is no ELF file, which is fine. */
    struct error unused;
    char *program = result ? NULL : realpath(launch->program, NULL);
    if (program)
        targets__prepare_file(&watcher->targets, launch->pid, program, &unused);
    free(program);
    return result;
}

int capture__attach_first(struct capture *capture, const struct capture_inputs *inputs,
                          struct error *error)
{
    return inputs->launch                 ? attach_to_command(capture, inputs, error)
           : inputs->settings->pids.count ? attach_to_running(capture, error)
                                          : attach_to_everyone(capture, error);
}
