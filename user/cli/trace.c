/* The live commands: -p, a launched command, and --uprobe-lib alone. */
#include <errno.h>
#include <poll.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <unistd.h>

#include "base/diag.h"
#include "base/units.h"
#include "capture/capture.h"
#include "cli/control.h"
#include "cli/rescue.h"
#include "cli/witness.h"

#define ALARM_MARGIN_NS (200 * NS_PER_MS)
/* After a signal, how long a command's own clean-up is still traced. */
#define COMMAND_GRACE_NS (400 * NS_PER_MS)
/* Launchers send one signal both to a process and to its group. */
#define SAME_SIGNAL_NS (500 * NS_PER_MS)

static struct capture *volatile live_capture;
static volatile pid_t running_command;
static _Atomic uint64_t interrupted_ns;

static void pass_on(int number, siginfo_t *origin, void *context)
{
    (void)context;
    int saved_errno = errno;
    /* The terminal signals the whole group, as does a shell's kill %1. */
    bool is_for_all = running_command && (origin->si_code == SI_KERNEL || witness__saw(number)) &&
                      getpgid(running_command) == getpgrp();
    if (running_command && !is_for_all && origin->si_pid != running_command)
        kill(running_command, number);
    errno = saved_errno;
}

static void interrupt(int number, siginfo_t *origin, void *context)
{
    int saved_errno = errno;
    uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);
    pass_on(number, origin, context);
    if (!interrupted_ns)
        interrupted_ns = now_ns;
    else if (live_capture && now_ns - interrupted_ns > SAME_SIGNAL_NS)
        _exit(EXIT_FAILURE); /* asked again, because an output is blocked */
    if (live_capture && !running_command)
        capture__halt(live_capture);
    errno = saved_errno;
}

static void start_witness(void)
{
    static const int passed_on[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2};
    sigset_t signals;
    sigemptyset(&signals);
    for (size_t i = 0; i < ARRAY_SIZE(passed_on); i++)
        sigaddset(&signals, passed_on[i]);
    witness__start(&signals);
}

static void handle_signals(const struct inherited_state *inherited, bool has_command)
{
    static const int stopping[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT};
    struct sigaction action = {.sa_sigaction = interrupt, .sa_flags = SA_SIGINFO | SA_RESTART};
    sigfillset(&action.sa_mask);
    for (size_t i = 0; i < ARRAY_SIZE(stopping); i++)
        if (stopping[i] != SIGHUP || !inherited_state__ignores(inherited, SIGHUP)) /* nohup */
            sigaction(stopping[i], &action, NULL);
    /* Batch systems use these to ask a job for a checkpoint. */
    action.sa_sigaction = pass_on;
    if (has_command) {
        sigaction(SIGUSR1, &action, NULL);
        sigaction(SIGUSR2, &action, NULL);
    }
}

static void expire(int number)
{
    (void)number;
    if (live_capture)
        capture__halt(live_capture);
}

/* In case an output is blocked when the time is over. */
static void set_alarm(uint64_t duration_ns)
{
    duration_ns += ALARM_MARGIN_NS;
    struct itimerval timer = {
        .it_value = {(time_t)(duration_ns / NS_PER_S), (long)(duration_ns % NS_PER_S / 1000)}};
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = expire, .sa_flags = SA_RESTART}, NULL);
    setitimer(ITIMER_REAL, &timer, NULL);
}

static void follow(struct control *control, uint64_t duration_ns)
{
    uint64_t deadline_ns = duration_ns ? clock_ns(CLOCK_MONOTONIC) + duration_ns : UINT64_MAX;
    if (duration_ns)
        set_alarm(duration_ns);
    for (;;) {
        uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);
        if (now_ns >= deadline_ns ||
            (interrupted_ns && now_ns >= interrupted_ns + (running_command ? COMMAND_GRACE_NS : 0)))
            return;
        if (!capture__read(control->capture, deadline_ns - now_ns) ||
            !pipeline__flush(control->pipeline))
            return;
        control__serve(control);
    }
}

/* A command's own status comes first, but a trace that failed is never a success. */
static int await_command(pid_t pid, int own_status)
{
    /* Its end is traced a moment before it can be waited for. */
    struct pollfd ended = {(int)syscall(SYS_pidfd_open, pid, 0), POLLIN, 0};
    if (poll(&ended, 1, 500) == 0)
        diag("tracing has stopped; waiting for the command, pid %d, to end", pid);
    close(ended.fd);
    int status = launch__wait(pid);
    running_command = 0;
    return status ? status : own_status;
}

static int run(const struct invocation *invocation, struct pipeline *pipeline,
               struct launch *launch)
{
    struct capture_inputs inputs = {&invocation->options.capture,
                                    &invocation->invoker,
                                    &invocation->inherited,
                                    invocation->catalog,
                                    launch,
                                    {pipeline__take, pipeline}};
    struct capture *capture;
    struct error error;
    if (capture__start(&capture, &inputs, &error))
        return command__fail(&error);
    running_command = launch ? launch->pid : 0;
    live_capture = capture;
    handle_signals(&invocation->inherited, launch);
    rescue__add(&pipeline->outputs.audience, &pipeline->destinations, &interrupted_ns);
    pipeline__begin(pipeline);
    struct control control;
    control__open(&control, invocation, capture, pipeline);
    capture__read(capture, 0);

    /* A command is not started for a trace that has nowhere to go. */
    int status = EXIT_SUCCESS;
    if (!pipeline__flush(pipeline))
        running_command = 0;
    else if (launch && launch__release(launch, &error))
        status = command__fail(&error);
    else
        follow(&control, invocation->options.duration_ns);
    control__close(&control);
    capture__finish(capture);
    live_capture = NULL;
    capture__free(capture);
    return status;
}

int command__trace(const struct invocation *invocation)
{
    char *const *command = invocation->options.capture.command;
    struct launch launch = {0};
    struct error error;
    int result = command ? launch__prepare(&launch, command, &invocation->invoker, &error) : 0;
    if (result) {
        launch__free(&launch);
        command__fail(&error);
        return result == -ENOENT ? EXIT_NOT_FOUND : EXIT_NOT_EXECUTABLE;
    }
    if (command)
        start_witness();
    struct pipeline pipeline;
    int status = pipeline__open(&pipeline, invocation, &error)
                     ? command__fail(&error)
                     : run(invocation, &pipeline, command ? &launch : NULL);
    if (pipeline__close(&pipeline, &error))
        status = command__fail(&error);
    if (running_command)
        status = await_command(running_command, status);
    witness__stop();
    launch__free(&launch);
    return status;
}
