#include "capture/links.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/perf_event.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/buffer.h"
#include "base/diag.h"
#include "base/worker.h"

#define MAX_CLOSERS 32
#define KERNEL_ENOTSUPP 524
#define UPROBE_MULTI_RETURN 1
#define UPROBE_PMU_RETPROBE 1 /* the bit that UPROBE_PMU/format/retprobe names */

int uprobe_multi__create(const struct uprobe_request *request)
{
    struct {
        uint32_t program, target, attach_type, link_flags;
        uint64_t path, offsets, ref_counter_offsets, cookies;
        uint32_t count, flags, pid, zero;
    } attributes = {
        .program = (uint32_t)request->program,
        .attach_type = ATTACH_UPROBE_MULTI,
        .path = (uintptr_t)request->path,
        .offsets = (uintptr_t)request->offsets,
        .cookies = (uintptr_t)request->cookies,
        .count = (uint32_t)request->count,
        .flags = request->on_return ? UPROBE_MULTI_RETURN : 0,
        .pid = (uint32_t)request->pid,
    };
    int link = (int)syscall(SYS_bpf, BPF_LINK_CREATE, &attributes, sizeof(attributes));
    return link < 0 ? -errno : link;
}

static uint32_t uprobe_pmu_type(void)
{
    struct buffer text = {0};
    buffer__read_file(&text, UPROBE_PMU "/type", 64);
    uint32_t type = (uint32_t)strtoul(buffer__string(&text), NULL, 10);
    buffer__free(&text);
    return type;
}

/* For the first site only. */
static int create_classic(const struct uprobe_request *request)
{
    struct perf_event_attr attributes = {
        .size = sizeof(attributes),
        .type = uprobe_pmu_type(),
        .config = request->on_return ? UPROBE_PMU_RETPROBE : 0,
        .uprobe_path = (uintptr_t)request->path,
        .probe_offset = request->offsets[0],
    };
    int event = (int)syscall(SYS_perf_event_open, &attributes, request->pid ? request->pid : -1,
                             request->pid ? -1 : 0, -1, PERF_FLAG_FD_CLOEXEC);
    if (event < 0)
        return -errno;
    LIBBPF_OPTS(bpf_link_create_opts, options, .perf_event.bpf_cookie = request->cookies[0]);
    int link = bpf_link_create(request->program, event, BPF_PERF_EVENT, &options);
    close(event);
    return link;
}

static bool blames_instruction(int result)
{
    return result == -KERNEL_ENOTSUPP || result == -EOPNOTSUPP || result == -ENOEXEC;
}

int links__attach(const struct uprobe_request *request, bool use_multi, fd_list *links,
                  offset_list *refused)
{
    /* One refused site fails a whole link, so after a refusal try half as many. */
    size_t batch = use_multi ? request->count : 1;
    for (size_t at = 0; at < request->count;) {
        struct uprobe_request part = *request;
        part.offsets += at;
        part.cookies += at;
        part.count = batch < request->count - at ? batch : request->count - at;
        int link = use_multi ? uprobe_multi__create(&part) : create_classic(&part);
        debug(DEBUG_ATTACH, "%zu sites from 0x%" PRIx64 " of %s for pid %d: %d", part.count,
              part.offsets[0], part.path, part.pid, link);
        if (link < 0 && !blames_instruction(link))
            return link;
        if (link < 0 && part.count > 1) {
            batch = part.count / 2;
            continue;
        }
        if (link < 0) {
            vec_push(refused, part.offsets[0]);
            batch = use_multi ? request->count : 1;
        } else {
            vec_push(links, link);
        }
        at += part.count;
    }
    return 0;
}

static int compare_fds(const void *a, const void *b)
{
    return COMPARE(*(const int *)a, *(const int *)b);
}

/* Waits until the tracer has closed its own copies, so that the last ones close here. */
static void be_closer(const fd_list *sorted, int release)
{
    setsid();
    prctl(PR_SET_NAME, "gputrace-closer");
    unsigned next = 0;
    vec_each (fd, sorted) {
        if ((unsigned)*fd > next)
            syscall(SYS_close_range, next, *fd - 1, 0);
        next = (unsigned)*fd + 1;
    }
    syscall(SYS_close_range, next, ~0U, 0);
    char byte;
    while (read(release, &byte, 1) < 0 && errno == EINTR)
        continue;
    _exit(0);
}

void links__close_detached(fd_list *links)
{
    int release[2] = {-1, -1};
    if (links->count && !pipe2(release, O_CLOEXEC)) {
        vec_push(links, release[0]);
        vec_sort(links, compare_fds);
        pid_t middle = fork();
        if (middle == 0) {
            if (fork() == 0)
                be_closer(links, release[0]);
            _exit(0);
        }
        while (middle > 0 && waitpid(middle, NULL, 0) < 0 && errno == EINTR)
            continue;
    }
    vec_each (fd, links)
        close(*fd);
    if (release[1] >= 0)
        close(release[1]);
    vec_free(links);
}

static void *close_link(void *fd)
{
    close((int)(intptr_t)fd);
    return NULL;
}

/* Threads, because a fork takes milliseconds. */
void links__close_at_once(fd_list *links)
{
    pthread_t thread;
    for (int closers = 0; links->count && closers < MAX_CLOSERS; closers++) {
        if (!thread__start(&thread, close_link, (void *)(intptr_t)links->items[links->count - 1]))
            break;
        pthread_detach(thread);
        links->count--;
    }
    links__close_detached(links);
}
