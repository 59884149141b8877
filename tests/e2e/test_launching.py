"""A launched command starts, and is signalled, as it would be untraced."""

import os
import signal

import pytest

from harness import NOBODY, PLAIN, SUDO


@pytest.mark.parametrize("size, is_held", [(3000, True), (100_000, False)])
def test_libraries_with_much_static_tls_still_load(lab, size, is_held):
    lab.compile("libtls.so", f"""
        __thread char big[{size}] __attribute__((tls_model("initial-exec")));
        char *mine(void) {{ return big; }}""", "-shared", "-fPIC")
    (lab / "script").write_text("#!/bin/sh\necho $0 $1 ${LD_AUDIT:+held}; exec ./plain leaf=2\n")
    (lab / "script").chmod(0o755)
    trace = lab.trace(PLAIN, "env LD_PRELOAD=./libtls.so ./script word")
    assert trace.run.out.split() == ["./script", "word", *["held"] * is_held]
    assert trace.counts() == {"plain_leaf": 2}


@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_a_signal_reaches_the_command_once(lab, send):
    lab.compile("counter", r"""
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
    lab.compile("sudo", r"""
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
                      env=SUDO)
    assert trace.counts() == {"plain_leaf": 3}
