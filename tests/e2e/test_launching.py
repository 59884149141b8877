"""A launched command starts, and is signalled, as it would be untraced."""

import os
import signal
import subprocess

import pytest

from harness import NOBODY, PLAIN, until
from system import patched_bytes


def compile_c(lab, name, source, *flags):
    subprocess.run(["gcc", "-xc", "-", "-o", name, *flags], input=source, text=True, cwd=lab.path,
                   check=True)


@pytest.mark.parametrize("size, is_held", [(3000, True), (100_000, False)])
def test_libraries_with_much_static_tls_still_load(lab, size, is_held):
    compile_c(lab, "libtls.so", f"""
        __thread char big[{size}] __attribute__((tls_model("initial-exec")));
        char *mine(void) {{ return big; }}""", "-shared", "-fPIC")
    (lab / "script").write_text("#!/bin/sh\necho $0 $1 ${LD_AUDIT:+held}; exec ./plain leaf=2\n")
    (lab / "script").chmod(0o755)
    trace = lab.trace(PLAIN, "env LD_PRELOAD=./libtls.so ./script word")
    assert trace.run.out.split() == ["./script", "word", *["held"] * is_held]
    assert trace.counts() == {"plain_leaf": 2}


@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_a_signal_reaches_the_command_once(lab, send):
    compile_c(lab, "counter", r"""
        #include <signal.h>
        #include <unistd.h>
        static void say(int number) { write(1, number == SIGUSR1 ? "one\n" : "two\n", 4); }
        int main(void) {
            char line;
            signal(SIGUSR1, say);
            signal(SIGUSR2, say);
            write(1, "waiting\n", 8);
            return read(0, &line, 1) != 1;
        }""")
    tracer = lab.tracer("-- ./counter").waiting()
    send(tracer.pid, signal.SIGUSR1)
    tracer.expect("one")
    # gputrace handles its signals in turn, so a second copy of the first would come before this.
    tracer.send(signal.SIGUSR2).expect("two").resume().finish()
    assert tracer.out.split() == ["waiting", "one", "two"]


def test_a_fatal_signal_is_named(lab):
    run = lab.gputrace("-- sh -c 'kill -SEGV $$'", status=128 + signal.SIGSEGV)
    assert "Segmentation fault" in run.err


def test_what_sudo_drops_reaches_the_command(lab):
    """A stand-in for sudo: set-user-ID, and runs its child in a bare environment."""
    compile_c(lab, "sudo", r"""
        #include <sys/wait.h>
        #include <unistd.h>
        int main(int argc, char **argv) {
            char *bare[] = {"SUDO_UID=65534", "PATH=/usr/bin", "TYPED=after", 0};
            if (!fork())
                execve(argv[1], argv + 1, bare);
            return wait(0) < 0;
        }""")
    (lab / "sudo").chmod(0o4700)
    run = lab.run("./sudo", lab.binary, "-- env",
                  env={"CUDA_VISIBLE_DEVICES": "2", "TYPED": "before", "PATH": "/opt/x:/usr/bin"})
    assert {"CUDA_VISIBLE_DEVICES=2", "TYPED=after", "PATH=/opt/x:/usr/bin"} <= set(run.out.split())


@pytest.mark.parametrize("library", ["libplain.so", "./home/libplain.so"])
def test_files_that_root_may_not_read(lab, library):
    """Without these capabilities, root is as powerless as on NFS with root_squash."""
    (lab / "home").mkdir(0o700)
    for name in ("plain", "libplain.so"):
        (lab / name).rename(lab / "home" / name)
    os.chown(lab / "home", NOBODY, NOBODY)
    trace = lab.trace(f"--uprobe-lib {library}", "home/plain leaf=3",
                      wrapper="setpriv --bounding-set -dac_override,-dac_read_search",
                      env={"SUDO_UID": str(NOBODY), "SUDO_GID": str(NOBODY)})
    assert trace.counts() == {"plain_leaf": 3}


def test_touching_a_library_leaves_its_probes_on(lab):
    target = lab.start("./plain wait leaf=2 wait fork=1 say=child end leaf=3").waiting()
    tracer = lab.attach(PLAIN, "-p", target.pid)
    target.resume().waiting()
    lab.run("touch -m libplain.so")
    target.resume().finish()
    trace = tracer.finish().trace()
    assert trace.counts() == {"plain_leaf": 5} and not trace.notes("detached")


def test_running_descendants_are_pointed_out(lab):
    target = lab.start("./plain fork=1 pid wait").waiting()
    ((child, _),) = target.printed_ids()
    assert f"add -p {child}\n" in lab.attach(PLAIN, "-p", target.pid).err


def test_the_files_of_ended_processes_are_let_go(lab):
    lab.run("cp plain brief")
    tracer = lab.tracer(PLAIN, "-- sh -c './brief leaf; rm brief; exec ./plain wait'").waiting()
    fds = f"/proc/{tracer.pid}/fd"
    until(lambda: "brief" not in subprocess.getoutput(f"ls -l {fds}"), "the file to be closed")


@pytest.mark.parametrize("without", ["", "uprobe-multi"])
def test_calls_after_the_main_thread_has_ended(lab, without):
    compile_c(lab, "orphan", r"""
        #include <pthread.h>
        #include <stdlib.h>
        #include <unistd.h>
        long plain_leaf(long);
        static void wait_for_line(void) { char c; write(1, "waiting\n", 8); read(0, &c, 1); }
        static void *work(void *unused) {
            wait_for_line();
            for (int i = 0; i < 20; i++)
                plain_leaf(i);
            exit(0);
        }
        int main(void) {
            pthread_t worker;
            wait_for_line();
            pthread_create(&worker, 0, work, 0);
            pthread_exit(0);
        }""", "-L.", "-lplain")
    target = lab.start("./orphan").waiting()
    tracer = lab.attach(PLAIN, "-f plain_leaf -p", target.pid, env={"GPUTRACE_WITHOUT": without})
    target.resume().waiting()
    tracer.expect("unprobed for", "err")
    target.resume().finish()
    assert tracer.finish().trace().counts() == {"plain_leaf": 20}


def test_the_probes_come_off_on_time_though_the_output_is_blocked(lab):
    target = lab.start("./plain wait leaf=5000 wait").waiting()
    tracer = lab.start(lab.binary, PLAIN, "--format jsonl -d 2 -p", target.pid,
                       stdout=subprocess.PIPE).expect("^gputrace: tracing", "err")
    assert patched_bytes(target.pid, "libplain.so")
    target.resume().waiting()
    until(lambda: not patched_bytes(target.pid, "libplain.so"), "the probes to come off")
    assert tracer.status is None
    assert tracer.popen.stdout.read().count(b'"type":"call"') == 5000


def test_running_other_programs_opens_no_windows(lab):
    compile_c(lab, "spawner", r"""
        #include <stdlib.h>
        #include <unistd.h>
        long plain_leaf(long);
        int main(void) {
            char c;
            write(1, "waiting\n", 8);
            read(0, &c, 1);
            for (int i = 0; i < 10; i++)
                plain_leaf(system("true"));
        }""", "-L.", "-lplain")
    target = lab.start("./spawner").waiting()
    tracer = lab.attach(PLAIN, "-p", target.pid)
    target.resume().finish()
    trace = tracer.finish().trace()
    assert trace.counts() == {"plain_leaf": 10} and not trace.notes("window")
