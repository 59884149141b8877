#include "capture/attachments.h"

#include <errno.h>
#include <unistd.h>

#include "capture/device_helpers.h"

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

int attachments__plan(struct attachments *attachments, struct probed_image *image, pid_t pid,
                      const struct probe_set **planned, struct error *error)
{
    bool is_safe = must_avoid_kernel_returns(attachments, pid);
    struct probe_set **set = &image->probe_sets[is_safe];
    int result = *set ? 0
                      : probe_set__make(set, attachments->session, &attachments->registry, image,
                                        is_safe, error);
    *planned = *set;
    return result;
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
    struct attachment made = {.image = image, .pid = pid};
    int result = attachments__plan(attachments, image, pid, &made.set, error);
    if (!result)
        result = attachment__link(&made, session, NULL, error);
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

/* The image has new probe sets in place of `old`. */
static int replace_links(struct attachments *attachments, struct probed_image *image,
                         struct probe_set *const old[2], fd_list *closing, struct error *error)
{
    int result = 0;
    vec_each (each, &attachments->all) {
        struct attachment *attachment = *each;
        if (attachment->image != image)
            continue;
        attachment->set = image->probe_sets[attachment->set == old[1]];
        struct attachment fresh = {.image = image, .set = attachment->set, .pid = attachment->pid};
        int linked = attachment__link(&fresh, attachments->session, attachment, error);
        if (!linked) {
            attachment__unlink(attachment, closing);
            fresh.live_since_ns = attachment->live_since_ns;
            *attachment = fresh;
        }
        result = result || linked == -ESRCH ? result : linked;
    }
    for (size_t i = 0; i < 2; i++) {
        if (old[i])
            probe_set__retire(old[i], image->probe_sets, attachments->session);
        probe_set__free(old[i]);
    }
    return result;
}

int attachments__relink(struct attachments *attachments, struct probed_image *image,
                        const struct table *without, fd_list *closing, struct error *error)
{
    struct probe_set *old[2] = {image->probe_sets[0], image->probe_sets[1]};
    int result = 0;
    for (size_t i = 0; i < ARRAY_SIZE(old); i++) {
        int made = 0;
        if (old[i] && without)
            image->probe_sets[i] = probe_set__without(old[i], &attachments->registry, without);
        else if (old[i])
            made = probe_set__make(&image->probe_sets[i], attachments->session,
                                   &attachments->registry, image, i, error);
        result = result ? result : made;
    }
    int replaced = replace_links(attachments, image, old, closing, error);
    return result ? result : replaced;
}

void attachments__unlink_all(struct attachments *attachments, fd_list *closing)
{
    vec_each (each, &attachments->all)
        attachment__unlink(*each, closing);
}

static void drop_at(struct attachments *attachments, size_t index, fd_list *closing)
{
    struct attachment *attachment = attachments->all.items[index];
    attachment__unlink(attachment, closing);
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
