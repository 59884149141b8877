#include "capture/targets.h"

#include <errno.h>
#include <poll.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/diag.h"
#include "base/units.h"
#include "capture/overlay.h"

/* Closing the pid-filtered links on one file takes time quadratic in their number. */
#define MAX_FILTERED_PROCESSES 16
#define MAX_COMMAND_BYTES 1024

void targets__init(struct targets *targets, struct session *session)
{
    const struct capture_settings *settings = session->settings;
    *targets = (struct targets){
        .session = session,
        .attachments.session = session,
        .windows.outbox = &session->outbox,
        .is_unfiltered = !settings->pids.count && !(settings->command && settings->no_children),
    };
    images__init(&targets->images, session);
}

static void free_target(void *each)
{
    struct target *target = each;
    close(target->pidfd);
    table__free(&target->seen, NULL);
    free(target);
}

void targets__free(struct targets *targets, fd_list *closing)
{
    vec_each (link, &targets->closing)
        vec_push(closing, *link);
    vec_free(&targets->closing);
    table__free(&targets->by_pid, free_target);
    attachments__free(&targets->attachments, closing);
    images__free(&targets->images);
}

struct target *targets__find(const struct targets *targets, pid_t pid)
{
    return table__get(&targets->by_pid, (uint64_t)pid, 0);
}

bool target__has_mapping_at(const struct target *target, uint64_t start)
{
    table_each (slot, &target->seen)
        if (slot->a == start)
            return true;
    return false;
}

static bool has_ended(const struct target *target)
{
    return poll(&(struct pollfd){.fd = target->pidfd, .events = POLLIN}, 1, 0) > 0;
}

static void forget(struct targets *targets, pid_t pid)
{
    attachments__drop_process(&targets->attachments, pid, &targets->closing);
    free_target(table__remove(&targets->by_pid, (uint64_t)pid, 0));
}

/* BPF reports the end only of a process that made a call. */
static void report_end(struct session *session, const struct target *target)
{
    if (!target->has_libraries || !capture_settings__trace_everyone(session->settings) ||
        programs__process_end(session->programs, target->pid))
        return;
    struct gt_task task = {.header = {sizeof(task), GT_RECORD_TASK,
                                      .time_ns = clock_ns(CLOCK_MONOTONIC),
                                      .pid = (uint32_t)target->pid},
                           .event = GT_TASK_PROCESS_EXIT};
    struct buffer record = {0};
    buffer__add(&record, &task, sizeof(task));
    programs__spill(session->programs, &record);
}

static void follow_new_leader(struct targets *targets, struct target *target, uint32_t changes,
                              uint64_t since_ns)
{
    if (session__may_unfilter(targets->session) || !procfs__main_thread_ended(target->pid)) {
        targets__scan(targets, target->pid, since_ns, NULL);
        return;
    }
    target->leader_changes = changes;
    outbox__note(&targets->session->outbox, "detached", target->pid,
                 "the main thread of pid %d has ended, so its calls may be missed from now on; "
                 "sudo, without --no-children, follows it",
                 target->pid);
}

void targets__sweep(struct targets *targets, uint64_t previous_ns)
{
    pid_list pids = {0};
    table_each (slot, &targets->by_pid)
        vec_push(&pids, (pid_t)slot->a);
    vec_each (pid, &pids) {
        struct target *target = targets__find(targets, *pid);
        struct gt_process process;
        if (has_ended(target)) {
            report_end(targets->session, target);
            forget(targets, *pid);
        } else if (target->has_own_links &&
                   programs__get_process(targets->session->programs, *pid, &process) &&
                   process.leader_changes != target->leader_changes) {
            follow_new_leader(targets, target, process.leader_changes, previous_ns);
        }
    }
    vec_free(&pids);
    links__close_detached(&targets->closing);
}

/* NULL if the process has gone. */
static struct target *target_for(struct targets *targets, pid_t pid)
{
    struct gt_process process = {0};
    programs__get_process(targets->session->programs, pid, &process);
    struct target *target = targets__find(targets, pid);
    if (target && (has_ended(target) || target->leader_changes != process.leader_changes)) {
        forget(targets, pid);
        target = NULL;
    }
    if (target)
        return target;
    int pidfd = (int)syscall(SYS_pidfd_open, pid, 0);
    if (pidfd < 0)
        return NULL;
    target = xcalloc(1, sizeof(*target));
    *target = (struct target){.pid = pid,
                              .pidfd = pidfd,
                              .leader_changes = process.leader_changes,
                              .has_own_links = process.has_own_links};
    table__put(&targets->by_pid, (uint64_t)pid, 0, target);
    return target;
}

static void choose_link_kind(struct targets *targets, struct target *target)
{
    struct session *session = targets->session;
    if (target->has_own_links || targets->is_unfiltered)
        return;
    size_t filtered = 0;
    table_each (slot, &targets->by_pid)
        filtered += ((struct target *)slot->value)->has_own_links;
    if (filtered >= MAX_FILTERED_PROCESSES && !session->settings->no_children) {
        targets->is_unfiltered = true;
        outbox__note(&session->outbox, "unfiltered", 0,
                     "past %d processes, probes are unfiltered: other users of these libraries pay "
                     "for them, though they are not shown; --no-children avoids that",
                     MAX_FILTERED_PROCESSES);
        return;
    }
    struct gt_process process;
    if (programs__get_process(session->programs, target->pid, &process)) {
        process.has_own_links = true;
        programs__set_process(session->programs, target->pid, &process, false);
    }
    target->has_own_links = true;
}

/* Takes `fd`. `target` may be NULL. Sets *attachment to NULL if the file is not to be probed. */
static int probe_file(struct targets *targets, struct target *target, int fd, const char *path,
                      struct attachment **attachment, struct error *error)
{
    struct probed_image *image;
    *attachment = NULL;
    images__read_changes(&targets->images);
    int result = images__inspect(&targets->images, fd, path, &image, error);
    attachments__drop_overwritten(&targets->attachments);
    if (result || !image)
        return result;
    if (image->is_system && capture_settings__trace_everyone(targets->session->settings))
        return error__set(error, -EPERM,
                          "will not probe %s in every process, which could stall the machine; "
                          "add -p PID or a command",
                          image->name);
    if (target)
        choose_link_kind(targets, target);
    pid_t pid = target && (target->has_own_links || image->is_system) ? target->pid : 0;
    result = attachments__ensure(&targets->attachments, image, pid, attachment, error);
    if (result)
        *attachment = NULL;
    return result;
}

int targets__prepare_file(struct targets *targets, pid_t pid, const char *path, struct error *error)
{
    int fd = library_file__open(path, error);
    if (fd == -EACCES) {
        struct credentials own;
        invoker__borrow(targets->session->invoker, &own);
        fd = library_file__open(path, error);
        invoker__restore(targets->session->invoker, &own);
    }
    if (fd < 0)
        return fd;
    struct attachment *attachment;
    return probe_file(targets, pid ? target_for(targets, pid) : NULL, fd, path, &attachment, error);
}

static struct attachment *probe_lower_file(struct targets *targets, struct target *target,
                                           const struct mapping *mapping)
{
    path_list paths = {0};
    overlay__lower_paths(&paths, target->pid, mapping->path);
    struct attachment *attachment = NULL;
    vec_each (path, &paths) {
        struct error unused;
        int fd = attachment ? -1 : library_file__open(*path, &unused);
        if (fd >= 0)
            probe_file(targets, target, fd, mapping->path, &attachment, &unused);
        if (attachment && !attachment__reached(attachment, target->pid, mapping))
            attachment = NULL;
        free(*path);
    }
    vec_free(&paths);
    return attachment;
}

static bool is_still_mapped(pid_t pid, const struct mapping *mapping)
{
    mapping_list now = {0};
    mappings__read(&now, pid);
    bool found = false;
    vec_each (other, &now)
        found |= other->start == mapping->start && other->inode == mapping->inode;
    mappings__free(&now);
    return found;
}

/* Returns -ESRCH if the mapping went away first. */
static int probe_mapping(struct targets *targets, struct target *target,
                         const struct mapping *mapping, struct attachment **attachment,
                         struct error *error)
{
    *attachment = NULL;
    bool is_likely = library_choice__suggests(&targets->session->choice, mapping->path);
    if (!is_likely && capture_settings__trace_everyone(targets->session->settings))
        return 0;
    int fd = mapping__open(mapping, target->pid, error);
    int result = fd < 0 ? fd : probe_file(targets, target, fd, mapping->path, attachment, error);
    if (result && !is_likely && (fd < 0 || result == -ENOEXEC)) {
        debug(DEBUG_DISCOVER, "%s", error->text);
        return 0;
    }
    if (*attachment && !attachment__reached(*attachment, target->pid, mapping))
        result = error__set(error, -ESTALE,
                            "pid %d runs a copy of %s that probes do not reach, so its calls are "
                            "missed; was the file changed after it was loaded?",
                            target->pid, mapping->path);
    if (!result)
        return 0;
    *attachment = NULL;
    if (!is_still_mapped(target->pid, mapping))
        return -ESRCH;
    if (fd < 0 || result == -ESTALE)
        *attachment = probe_lower_file(targets, target, mapping);
    return *attachment ? 0 : result;
}

static void post_process(struct session *session, pid_t pid)
{
    struct buffer command = {0}, record = {0};
    procfs__read(&command, pid, "cmdline");
    if (command.size > MAX_COMMAND_BYTES)
        command.size = MAX_COMMAND_BYTES;
    for (size_t at = 0; at + 1 < command.size; at++)
        if (!command.bytes[at])
            command.bytes[at] = ' ';
    record__begin(&record, RECORD_PROCESS, clock_ns(CLOCK_MONOTONIC), (uint32_t)pid);
    record__add_text(&record, TAG_COMMAND, buffer__string(&command));
    long rank = procfs__rank(pid);
    if (rank >= 0)
        record__add_number(&record, TAG_RANK, (uint64_t)rank);
    outbox__post(&session->outbox, &record);
    buffer__free(&command);
}

static int take_mapping(struct targets *targets, struct target *target,
                        const struct mapping *mapping, uint64_t since_ns, struct error *error)
{
    struct attachment *attachment;
    int result = probe_mapping(targets, target, mapping, &attachment, error);
    if (result == -ESRCH && since_ns != NOTHING_MISSED &&
        !attachments__cover(&targets->attachments, mapping->path,
                            target->has_own_links ? target->pid : 0, since_ns))
        windows__add(&targets->windows, target->pid, base_name(mapping->path), since_ns,
                     clock_ns(CLOCK_MONOTONIC));
    if (!attachment)
        return result == -ESRCH ? 0 : result;
    if (attachment->set->functions && attachment->live_since_ns > since_ns)
        windows__add(&targets->windows, target->pid, attachment->image->name, since_ns,
                     attachment->live_since_ns);
    target->has_libraries = true;
    post_process(targets->session, target->pid);
    return 0;
}

int targets__plan(struct targets *targets, pid_t pid, struct error *error)
{
    mapping_list mappings = {0};
    mappings__read(&mappings, pid);
    int result = 0;
    vec_each (mapping, &mappings) {
        struct error unused; /* the scan tries again, and has other ways */
        struct probed_image *image = NULL;
        const struct probe_set *set;
        int fd = !result && library_choice__suggests(&targets->session->choice, mapping->path)
                     ? mapping__open(mapping, pid, &unused)
                     : -1;
        if (fd >= 0)
            result = images__inspect(&targets->images, fd, mapping->path, &image, error);
        if (image)
            result = attachments__plan(&targets->attachments, image, pid, &set, error);
    }
    mappings__free(&mappings);
    return result;
}

int targets__scan(struct targets *targets, pid_t pid, uint64_t since_ns, struct error *error)
{
    struct session *session = targets->session;
    struct target *target =
        invoker__may_debug(session->invoker, pid) ? target_for(targets, pid) : NULL;
    if (!target)
        return 0;
    target->scanned_ns = clock_ns(CLOCK_MONOTONIC);
    mapping_list mappings = {0};
    mappings__read(&mappings, pid);
    struct table seen = {0};
    int first_failure = 0;
    bool has_news = false;
    vec_each (mapping, &mappings) {
        table__put(&seen, mapping->start, mapping->inode, target);
        if (table__get(&target->seen, mapping->start, mapping->inode))
            continue;
        has_news = true;
        struct error failure;
        int result = take_mapping(targets, target, mapping, since_ns, &failure);
        if (result && error && !first_failure)
            first_failure = error__set(error, result, "%s", failure.text);
        else if (result)
            outbox__note(&session->outbox, "skipped", pid, "%s", failure.text);
    }
    table__free(&target->seen, NULL);
    target->seen = seen;
    if (has_news && (target->has_libraries || session->settings->sampling.event.name))
        spaces__snapshot(&session->spaces, pid);
    mappings__free(&mappings);
    return first_failure;
}
