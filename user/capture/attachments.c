#include "capture/attachments.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "base/units.h"
#include "capture/device_helpers.h"

static int link_program(struct session *session, struct attachment *attachment,
                        enum probe_program program, pid_t filter, offset_list *refused)
{
    size_t count = attachment->set->sites[program].count;
    int program_fd = programs__fd(session->programs, program);
    if (!count || program_fd < 0)
        return 0;
    uint64_t *offsets = xcalloc(2 * count, sizeof(*offsets)), *cookies = offsets + count;
    for (size_t i = 0; i < count; i++) {
        const struct probe_site *site = &attachment->set->sites[program].items[i];
        offsets[i] = site->offset;
        cookies[i] = GT_COOKIE(site->probe, attachment->generation, attachment->pid);
    }
    /* By descriptor, since the file's name may be gone, or be another file's by now. */
    char path[64];
    snprintf(path, sizeof(path), "/proc/self/fd/%d", attachment->image->fd);
    struct uprobe_request request = {program_fd, path,    filter, program == PROGRAM_KERNEL_RETURN,
                                     offsets,    cookies, count};
    int result =
        links__attach(&request, session->features.uprobe_multi, &attachment->links, refused);
    free(offsets);
    return result;
}

static uint64_t choose_witness(const struct probe_set *set, const offset_list *refused)
{
    vec_each (site, &set->sites[PROGRAM_ENTER]) {
        bool was_refused = false;
        vec_each (offset, refused)
            was_refused |= *offset == site->offset;
        if (!was_refused)
            return site->offset;
    }
    return 0;
}

static const char *next_step(int result)
{
    if (result == -EMFILE)
        return "raise ulimit -n, or choose fewer functions with -f";
    if (result == -EACCES || result == -EPERM)
        return "this kernel's uprobes need sudo or cap_sys_admin";
    return "GPUTRACE_DEBUG=attach shows more";
}

static int link_all(struct session *session, struct attachment *attachment, struct error *error)
{
    const char *name = attachment->image->name;
    pid_t filter = attachment->pid;
    /* The kernel's filter goes by the main thread, so without one only BPF's can serve. */
    if (filter && procfs__main_thread_ended(filter) &&
        procfs__status_number(filter, "Threads") > 1) {
        if (attachment->image->is_system || !session__may_unfilter(session))
            return error__set(
                error, -EPERM,
                "the main thread of pid %d has ended, so only unfiltered probes would "
                "reach it in %s; use sudo, without --no-children",
                filter, name);
        outbox__note(&session->outbox, "unfiltered", filter,
                     "the main thread of pid %d has ended, so its probes on %s are unfiltered: "
                     "other users of that file pay for them",
                     filter, name);
        filter = 0;
    }
    struct gt_process process = {0};
    programs__get_process(session->programs, attachment->pid, &process);
    attachment->generation = session->relinks + process.leader_changes;
    offset_list refused = {0};
    int result = 0;
    for (int program = 0; program < PROBE_PROGRAMS && !result; program++)
        result = link_program(session, attachment, program, filter, &refused);
    attachment->live_since_ns = clock_ns(CLOCK_MONOTONIC);
    attachment->witness = choose_witness(attachment->set, &refused);
    if (refused.count)
        outbox__note(&session->outbox, "skipped", attachment->pid,
                     "%s: the kernel refused %zu probe%s, the first at offset 0x%" PRIx64
                     ", so calls or returns there are missed; gputrace list shows the sites",
                     name, refused.count, plural(refused.count), refused.items[0]);
    vec_free(&refused);
    if (!result)
        return 0;
    links__close_detached(&attachment->links);
    return error__set(error, result, "cannot attach to %s: %s; %s", name, strerror(-result),
                      next_step(result));
}

/* On some kernels a seccomp filter can kill the process at a kernel return probe, and an
 * unfiltered link reaches processes that nobody has looked at. */
static bool must_avoid_kernel_returns(struct attachments *attachments, pid_t pid)
{
    struct session *session = attachments->session;
    if (session->features.safe_seccomp || session->rules.returns != RETURNS_AUTO ||
        (pid && procfs__status_number(pid, "Seccomp") <= 0 && !procfs__main_thread_ended(pid)))
        return false;
    if (!attachments->has_warned_of_seccomp)
        outbox__note(&session->outbox, "info", pid,
                     "on this kernel a return probe can kill a process that has a seccomp filter, "
                     "so %s --returns safe and some calls lack durations; %s",
                     pid ? "such processes get" : "unfiltered probes use",
                     pid ? "a newer kernel has no such fault" : "-p or --no-children avoids that");
    attachments->has_warned_of_seccomp = true;
    return true;
}

void attachment__describe(const struct attachment *attachment, struct buffer *text)
{
    const struct probe_set *set = attachment->set;
    const struct probed_image *image = attachment->image;
    size_t functions = set->functions - set->marker_sites;
    buffer__text(text, image->name);
    if (functions || !set->marker_sites)
        buffer__printf(text, ", %zu function%s", functions, plural(functions));
    if (set->marker_sites)
        buffer__printf(text, ", %zu marker site%s", set->marker_sites, plural(set->marker_sites));
    if (set->left_out)
        buffer__printf(text, " (%zu more with --detail 3)", set->left_out);
    if (elf_file__is_executable(image->elf) && elf_file__is_stripped(image->elf))
        buffer__text(text, " (it is stripped)");
}

static void announce(struct session *session, const struct attachment *attachment)
{
    struct buffer text = {0};
    if (attachment->pid)
        buffer__printf(&text, "pid %d ", attachment->pid);
    buffer__text(&text, "loaded ");
    attachment__describe(attachment, &text);
    outbox__note(&session->outbox, "attached", attachment->pid, "%s", buffer__string(&text));
    buffer__free(&text);
}

int attachments__ensure(struct attachments *attachments, struct probed_image *image, pid_t pid,
                        struct attachment **found, struct error *error)
{
    vec_each (each, &attachments->all) {
        *found = *each;
        if ((*each)->image == image && (*each)->pid == pid)
            return 0;
    }
    struct session *session = attachments->session;
    bool is_safe = must_avoid_kernel_returns(attachments, pid);
    struct probe_set **set = &image->probe_sets[is_safe];
    int result =
        *set ? 0 : probe_set__make(set, session, &attachments->registry, image, is_safe, error);
    struct attachment made = {.image = image, .set = *set, .pid = pid};
    if (!result)
        result = link_all(session, &made, error);
    if (result)
        return result;
    *found = xmemdup(&made, sizeof(made));
    vec_push(&attachments->all, *found);
    if (attachments->announces && !device_helpers__include(image->name))
        announce(session, *found);
    return 0;
}

bool attachments__cover(const struct attachments *attachments, const char *path, pid_t pid,
                        uint64_t time_ns)
{
    vec_each (each, &attachments->all)
        if ((*each)->pid == pid && (*each)->live_since_ns <= time_ns &&
            !strcmp((*each)->image->path, path))
            return true;
    return false;
}

bool attachment__reached(const struct attachment *attachment, pid_t pid,
                         const struct mapping *mapping)
{
    uint64_t within = attachment->witness - mapping->offset;
    uint32_t code;
    if (!attachment->witness || within >= mapping->end - mapping->start ||
        !procfs__peek(pid, mapping->start + within, &code, sizeof(code)))
        return true;
#ifdef __x86_64__
    /* int3, or the call that newer kernels turn a probed five-byte nop into. */
    return (code & 0xff) == 0xcc || (code & 0xff) == 0xe8;
#else
    return code == 0xd42000a0; /* brk #5 */
#endif
}

static void move_links(fd_list *to, fd_list *from)
{
    vec_each (link, from)
        vec_push(to, *link);
    vec_free(from);
}

int attachments__relink(struct attachments *attachments, struct probed_image *image,
                        fd_list *closing, struct error *error)
{
    struct session *session = attachments->session;
    struct probe_set *old[2] = {image->probe_sets[0], image->probe_sets[1]};
    int result = 0;
    for (size_t i = 0; i < ARRAY_SIZE(old); i++) {
        int made = old[i] ? probe_set__make(&image->probe_sets[i], session, &attachments->registry,
                                            image, i, error)
                          : 0;
        result = result ? result : made;
    }
    vec_each (each, &attachments->all) {
        struct attachment *attachment = *each;
        if (attachment->image != image)
            continue;
        struct attachment fresh = *attachment;
        fresh.set = attachment->set = image->probe_sets[attachment->set == old[1]];
        fresh.links = (fd_list){0};
        int linked = link_all(session, &fresh, error);
        if (!linked) {
            move_links(closing, &attachment->links);
            fresh.live_since_ns = attachment->live_since_ns;
            *attachment = fresh;
        }
        result = result || linked == -ESRCH ? result : linked;
    }
    for (size_t i = 0; i < ARRAY_SIZE(old); i++) {
        if (old[i])
            probe_set__retire(old[i], image->probe_sets, session);
        probe_set__free(old[i]);
    }
    return result;
}

void attachments__unlink_all(struct attachments *attachments, fd_list *closing)
{
    vec_each (each, &attachments->all)
        move_links(closing, &(*each)->links);
}

static void drop_at(struct attachments *attachments, size_t index, fd_list *closing)
{
    struct attachment *attachment = attachments->all.items[index];
    move_links(closing, &attachment->links);
    free(attachment);
    attachments->all.items[index] = attachments->all.items[--attachments->all.count];
}

void attachments__drop_process(struct attachments *attachments, pid_t pid, fd_list *closing)
{
    for (size_t i = attachments->all.count; i-- > 0;)
        if (attachments->all.items[i]->pid == pid)
            drop_at(attachments, i, closing);
}

void attachments__drop_overwritten(struct attachments *attachments)
{
    fd_list closing = {0};
    for (size_t i = attachments->all.count; i-- > 0;) {
        const struct attachment *attachment = attachments->all.items[i];
        if (!attachment->image->is_overwritten)
            continue;
        outbox__note(&attachments->session->outbox, "detached", attachment->pid,
                     "%s was overwritten in place, so its probes are off until it is loaded again; "
                     "to keep them, replace it with mv or install",
                     attachment->image->path);
        drop_at(attachments, i, &closing);
    }
    vec_each (link, &closing)
        close(*link);
    vec_free(&closing);
}

void attachments__free(struct attachments *attachments, fd_list *closing)
{
    while (attachments->all.count)
        drop_at(attachments, attachments->all.count - 1, closing);
    vec_free(&attachments->all);
    probe_registry__free(&attachments->registry);
}
