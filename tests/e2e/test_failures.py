"""Each failure is one clear line and the right exit status."""

import os
import signal
import subprocess

import pytest

from harness import NOBODY, PLAIN, assert_refusal


@pytest.mark.parametrize("arguments, keyword", [
    ("--frobnicate", "frobnicate"), ("-p", "-p"), ("-p abc", "abc"), ("-p 0", "0"),
    ("-p 99999999999999999999", "9999"), ("--detail 4 true", "detail"),
    ("--depth -1 true", "depth"), ("--channel nope true", "nope"), ("--format xml true", "xml"),
    ("--returns maybe true", "maybe"), ("-d soon true", "soon"),
    ("--min-duration 5parsecs true", "parsecs"), ("--ring-size huge true", "huge"),
    ("-e no-such-event true", "no-such-event"), ("-p 4194304 -- true", "-p"), ("report", "report"),
])
def test_bad_usage(lab, arguments, keyword):
    run = lab.gputrace(arguments, status=2)
    assert_refusal(run, keyword)
    assert run.out == ""


def test_nothing_to_trace_and_help(lab):
    assert "-p" in lab.gputrace(status=2).err
    text = lab.gputrace("--help").out
    assert all(word in text for word in ("--uprobe-lib", "--returns", "report", "doctor"))


def test_missing_process(lab):
    beyond_pid_max = 4194304
    assert_refusal(lab.gputrace("-p", beyond_pid_max, status=1), str(beyond_pid_max))


def test_process_that_has_exited_but_is_not_reaped(lab):
    zombie = lab.run("./plain").pid
    assert_refusal(lab.gputrace("-p", zombie, status=1), str(zombie))


@pytest.mark.parametrize("library", ["libabsent.so", "./absent.so", "/tmp", "./text", "./fifo"])
def test_missing_or_unusable_library(lab, library):
    (lab / "text").write_text("not a library\n")
    os.mkfifo(lab / "fifo")
    assert_refusal(lab.gputrace("--uprobe-lib", library, status=1), library.lstrip("./"))


def test_missing_privilege(lab):
    lab.share_binary()
    run = lab.gputrace(PLAIN, "-- ./plain say=started", status=1, user=NOBODY)
    assert_refusal(run, "sudo")
    assert run.out == ""


@pytest.mark.parametrize("command, status", [("./absent", 127), ("absent", 127), ("./text", 126)])
def test_command_that_cannot_run(lab, command, status):
    (lab / "text").write_text("not a program\n")
    assert_refusal(lab.gputrace("--", command, status=status), command.lstrip("./"))


@pytest.mark.parametrize("step, status", [("exit=42", 42), ("raise=15", 143), ("raise=9", 137)])
def test_exit_status_is_the_commands(lab, step, status):
    assert lab.trace(PLAIN, "./plain leaf=2", step, status=status).counts() == {"plain_leaf": 2}


def test_glob_that_matches_nothing(lab):
    assert_refusal(lab.gputrace(PLAIN, "-f nothing_*", status=1), r"nothing_\*")


def test_glob_that_matches_nothing_in_a_command(lab):
    run = lab.gputrace("-f zeInit -f nothing_* -- ./ze setup say=ran", status=None)
    assert "nothing_*" in run.err


@pytest.mark.parametrize("option", ["-o", "-w"])
def test_unwritable_output_is_found_before_the_command_starts(lab, option):
    run = lab.gputrace(PLAIN, option, "absent/file -- ./plain say=started", status=1)
    assert_refusal(run, "absent/file", "no such file")
    assert run.out == ""


@pytest.mark.parametrize("option", ["-o", "-w"])
def test_full_disk(lab, option):
    target = lab.start("./plain wait repeat=40 leaf=1000 pause=10").waiting()
    (lab / "disk").mkdir()
    tracer = lab.start(["unshare", "-m", "sh", "-c", 'mount -t tmpfs -o size=16k none disk && '
                        'exec "$@"', "sh"], lab.binary, PLAIN, "-p", target.pid, option,
                       "disk/file" if option == "-w" else "jsonl:disk/file")
    tracer.expect("^gputrace: tracing", "err")
    target.resume().finish()
    lines = [line for line in tracer.finish(1).err.splitlines() if "No space" in line]
    assert len(lines) == 1 and "disk/file" in lines[0]


def test_a_command_outlives_a_failed_output(lab):
    run = lab.gputrace(PLAIN, "-o /dev/full -- ./plain repeat=5 outer=100 pause=100 end say=done",
                       status=1)
    assert run.out == "done\n" and run.err.count("No space") == 1


def test_closed_pipe(lab):
    target = lab.start("./plain wait leaf=1000 wait").waiting()
    tracer = lab.start(lab.binary, PLAIN, "--format jsonl -p", target.pid, stdout=subprocess.PIPE)
    tracer.expect("^gputrace: tracing", "err").popen.stdout.close()
    target.resume().waiting()
    assert tracer.finish(1).err.count("Broken pipe") == 1
    target.resume().finish()


def test_an_empty_trace_says_that_no_library_was_found(lab):
    trace = lab.trace("", "./plain leaf")
    assert not trace.calls and "--uprobe-lib" in trace.run.err


def test_an_empty_trace_says_that_nothing_was_called(lab):
    target = lab.start("./ze setup wait").waiting()
    tracer = lab.attach("-p", target.pid).send(signal.SIGINT).finish()
    assert "no call" in tracer.err.lower()


def test_an_empty_trace_says_that_filters_hid_the_calls(lab):
    run = lab.trace(f"{PLAIN} --errors", "./plain leaf").run
    assert "filter" in run.err or "--errors" in run.err


def test_missing_kernel_feature(lab):
    run = lab.run(["unshare", "-m", "sh", "-c", 'mount -t tmpfs none /sys/kernel/btf && exec "$@"',
                   "sh"], lab.binary, PLAIN, "-- ./plain say=started", status=1)
    assert_refusal(run, "BTF")
    assert run.out == ""
