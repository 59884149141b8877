#include "capture/attachment.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>

#include "base/units.h"

struct linking {
    struct session *session;
    struct attachment *attachment;
    pid_t filter;
    unsigned generation;   /* see GT_COOKIE */
    struct table standing; /* classic links that can stay, by offset and purpose */
    offset_list refused;
};

static int add_links(struct linking *linking, const struct uprobe_request *request,
                     uint64_t purpose)
{
    fd_list made = {0};
    int result =
        links__attach(request, linking->session->features.uprobe_multi, &made, &linking->refused);
    vec_each (fd, &made)
        vec_push(&linking->attachment->links, (struct site_link){*fd, *request->offsets, purpose});
    vec_free(&made);
    return result;
}

/* Closing a classic link takes so long that one which can stay does, under a second descriptor. */
static int link_one_by_one(struct linking *linking, enum probe_program program,
                           struct uprobe_request request)
{
    int result = 0;
    size_t count = request.count;
    for (request.count = 1; count-- && !result; request.offsets++, request.cookies++) {
        uint64_t probe = program == PROGRAM_RET ? 0 : GT_COOKIE_PROBE(*request.cookies);
        uint64_t purpose = probe * PROBE_PROGRAMS + program;
        const struct site_link *old = table__get(&linking->standing, *request.offsets, purpose);
        int copy = old ? fcntl(old->fd, F_DUPFD_CLOEXEC, 0) : -1;
        if (copy >= 0)
            vec_push(&linking->attachment->links, (struct site_link){copy, old->offset, purpose});
        else
            result = add_links(linking, &request, purpose);
    }
    return result;
}

static int link_program(struct linking *linking, enum probe_program program)
{
    const struct attachment *attachment = linking->attachment;
    size_t listed = attachment->set->sites[program].count, count = 0;
    int program_fd = programs__fd(linking->session->programs, program);
    if (!listed || program_fd < 0)
        return 0;
    uint64_t *offsets = xcalloc(2 * listed, sizeof(*offsets)), *cookies = offsets + listed;
    struct table returns = {0};
    vec_each (site, &attachment->set->sites[program]) {
        if (program == PROGRAM_RET && table__put(&returns, site->offset, 0, site))
            continue;
        offsets[count] = site->offset;
        cookies[count++] = GT_COOKIE(site->probe, linking->generation, attachment->pid);
    }
    table__free(&returns, NULL);
    /* By descriptor, since the file's name may be gone, or be another file's by now. */
    char path[64];
    snprintf(path, sizeof(path), "/proc/self/fd/%d", attachment->image->fd);
    struct uprobe_request request = {.program = program_fd,
                                     .path = path,
                                     .pid = linking->filter,
                                     .on_return = program == PROGRAM_KERNEL_RETURN,
                                     .offsets = offsets,
                                     .cookies = cookies,
                                     .count = count};
    int result = linking->session->features.uprobe_multi
                     ? add_links(linking, &request, 0)
                     : link_one_by_one(linking, program, request);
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

int attachment__link(struct attachment *attachment, struct session *session,
                     const struct attachment *replaced, struct error *error)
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
    struct linking linking = {.session = session,
                              .attachment = attachment,
                              .filter = filter,
                              .generation = session->relinks + process.leader_changes};
    if (replaced && !session->features.uprobe_multi)
        vec_each (link, &replaced->links)
            table__put(&linking.standing, link->offset, link->purpose, link);
    int result = 0;
    for (int program = 0; program < PROBE_PROGRAMS && !result; program++)
        result = link_program(&linking, program);
    table__free(&linking.standing, NULL);
    offset_list refused = linking.refused;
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
    fd_list closing = {0};
    attachment__unlink(attachment, &closing);
    links__close_detached(&closing);
    return error__set(error, result, "cannot attach to %s: %s; %s", name, strerror(-result),
                      next_step(result));
}

void attachment__unlink(struct attachment *attachment, fd_list *closing)
{
    vec_each (link, &attachment->links)
        vec_push(closing, link->fd);
    vec_free(&attachment->links);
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
