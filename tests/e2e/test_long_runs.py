"""Rotation, --interval, defaults for job scripts, and looking at part of a run or at two."""

import json
import os
import pty
import re
import select
import signal
import subprocess
import termios

import pytest

from harness import LEAF, NOBODY, PLAIN, SUDO, ZE, assert_refusal, until

FEW = f"{LEAF} -f plain_sleep"


def parts(lab):
    return sorted((path.name for path in lab.path.glob("run.[0-9]*")), key=lambda n: int(n[4:]))


def test_parts_replay_together_as_the_live_trace_and_each_alone(lab):
    live = lab.trace(f"{ZE} -f *AppendLaunchKernel -w run --rotate 64K",
                     "./ze setup launch=14000", env={"RANK": "4"})
    names = parts(lab)
    assert len(names) >= 2 and not (lab / "run").exists()
    assert lab.report(names[::-1]).of_type("call") == live.of_type("call")
    returned = []
    for name in names:
        part = lab.report(name)
        assert not part.end.get("truncated") and part.notes("rotated")
        assert all(call["end"] == "in-flight" for call in part.calls if call["dur_ns"] is None)
        returned += [call for call in part.calls if call["dur_ns"] is not None]
    for field in ("start_ns", "dur_ns", "rank", "kernel", "args"):
        assert [call[field] for call in returned] == [call[field] for call in live.calls]


def test_the_last_parts_are_kept_and_know_a_call_that_began_long_before(lab):
    (lab / "run.900").write_text("not a part")
    command = ["sh", "-c", "(sleep 0.2; ./plain leaf=40000 say=done) & ./plain hang=7; wait"]
    tracer = lab.start(lab.binary, LEAF, "-f plain_call -w run --rotate 64K --keep 2 --", command,
                       env=SUDO)
    tracer.expect("^done$").resume().finish()
    *names, stranger = parts(lab)
    assert len(names) == 2 and names[0] != "run.1" and stranger == "run.900"
    assert {(lab / name).stat().st_uid for name in names} == {NOBODY}
    assert lab.report(names[0]).one("plain_call")["end"] == "in-flight"
    whole = lab.report(names)
    assert whole.one("plain_call")["dur_ns"] and whole.calls[0]["func"] == "plain_call"
    assert lab.report(names[1]).one("plain_call")["dur_ns"] == whole.one("plain_call")["dur_ns"]

    lab.gputrace(LEAF, "-w run --rotate 64K -- ./plain leaf=1")
    assert parts(lab) == ["run.1", "run.900"]


def test_a_range_that_spans_parts_is_whole_in_the_last(lab):
    lab.gputrace("--uprobe-lib ./marked_stripped", LEAF, "-f '?' -w run --rotate 64K --",
                 "./marked_stripped begin=a begin=b repeat=14000 leaf end pop pop")
    first, *_, last = parts(lab)
    cut, whole = (lab.report("--depth 2", names).of_type("range") for names in (first, parts(lab)))
    assert [(each["name"], each["end"]) for each in cut] == [("b", "in-flight"), ("a", "in-flight")]
    assert [(each["name"], each["start_ns"], each["dur_ns"]) for each in whole] == [
        (each["name"], each["start_ns"], each["dur_ns"])
        for each in lab.report("--depth 2", last).of_type("range")]


def test_a_blocked_output_does_not_hold_up_the_recording(lab):
    tracer = lab.start(lab.binary, LEAF, "-w run.gpt -o jsonl:- -- ./plain leaf=20000 pause=60000",
                       stdout=subprocess.PIPE)
    until(lambda: "20,000 calls" in lab.gputrace("report -c run.gpt", status=None).err, "a flush")
    tracer.send(signal.SIGKILL).finish(-signal.SIGKILL)


@pytest.fixture
def phases(lab):
    lab.gputrace(FEW, "-w run.gpt -- ./plain leaf=2 sleep=300 fork=1 leaf=3 end pause=300 leaf=5")
    return lab.report("run.gpt")


def test_report_takes_a_window_and_a_pid(lab, phases):
    nap, child = phases.one("plain_sleep"), phases.calls[3]
    window = f"--since {nap['start_ns'] + 1}ns --until {phases.calls[6]['start_ns']}ns"
    assert lab.report("run.gpt", window).calls == phases.calls[2:6]
    assert lab.report("run.gpt -p", child["pid"]).calls == phases.calls[3:6]
    assert_refusal(lab.gputrace("report --since 2s --until 1s run.gpt", status=2), "later")


def test_intervals_follow_the_traces_time(lab, phases):
    spans, total = lab.gputrace("report --interval 100ms run.gpt").out.split("== in all")
    found = re.findall(r"^== ([\d.]+) s to ([\d.]+) s: (\d+) call", spans, re.M)
    assert [span[0] for span in found] == ["0.000"] + [span[1] for span in found[:-1]]
    ends = [(call["start_ns"] + call["dur_ns"]) / 1e9 for call in phases.calls]
    for start, end, count in found[:-1]:
        assert int(count) == sum(float(start) <= at < float(end) for at in ends)
    assert sum(int(span[2]) for span in found) == 11
    assert re.search(r"^IN FLIGHT.*\nplain_sleep", spans, re.M)
    assert re.search(r"^plain_leaf +10 ", total, re.M)


def test_intervals_go_on_while_the_program_hangs(lab):
    tracer = lab.start(lab.binary, PLAIN, "-f plain_call --interval 500ms -o - -- ./plain hang=1")
    tracer.expect(r"^plain_call .* [3-9]\.\d+s$").resume().finish()
    assert "\33" not in tracer.out


def test_intervals_fit_a_terminal(lab):
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (10, 80))
    lab.start(lab.binary, ZE, "--interval 200ms -o - -- ./ze repeat=50 setup alloc=1 pause=100",
              stdout=terminal, env={"TERM": "xterm"})
    seen = bytearray()

    def frames():
        if select.select([screen], [], [], 0)[0]:
            seen.extend(os.read(screen, 1 << 16))
        return [frame for frame in seen.split(b"\33[H\33[J")[1:-1] if b"CALLS" in frame]

    frame = until(frames, "a screenful")[-1]
    os.close(screen)
    os.close(terminal)
    assert frame.count(b"\n") < 10 and re.search(rb"and \d+ more", frame)


def test_the_environment_gives_defaults(lab):
    env = {"GPUTRACE_OPTIONS": f"{FEW} -w 'a b.gpt'"}
    lab.gputrace("./plain leaf=1 sleep=1 many=1", env=env)
    assert lab.report(["a b.gpt"], env=env).counts() == {"plain_leaf": 1, "plain_sleep": 1}
    lab.gputrace("-f plain_many -w c.gpt ./plain leaf=1 sleep=1 many=1", env=env)
    assert lab.report("c.gpt").counts() == {"plain_many": 1}
    for bad in ("--depth 0", "-w 'a", "./plain"):
        assert_refusal(lab.gputrace("true", env={"GPUTRACE_OPTIONS": bad}, status=2),
                       "GPUTRACE_OPTIONS")


def test_diff_ranks_changes_and_fails_past_a_threshold(lab):
    lab.gputrace(FEW, "-w a -- ./plain sleep=50")
    for rank in range(2):
        lab.gputrace(FEW, f"-w b.{rank} -- ./plain sleep=200 leaf=3")
    changes = [json.loads(line) for line in lab.gputrace("diff --format jsonl a b.*").out.split()]
    assert [(c["func"], c["count_a"], c["count_b"]) for c in changes] == [
        ("plain_sleep", 1, 2), ("plain_leaf", 0, 6)]
    assert changes[0]["dur_a_ns"] == lab.report("a").one("plain_sleep")["dur_ns"]
    run = lab.gputrace("diff --threshold 10 a b.*", status=3)
    assert "plain_sleep" in run.err and re.search(r"^plain_leaf .* new$", run.out, re.M)
    lab.gputrace("diff --threshold 10% b.* a")
    lab.gputrace("diff --threshold 0 a a")
    assert_refusal(lab.gputrace("diff --threshold 10 --rank 9 a a", status=1), "no calls")
    assert_refusal(lab.gputrace("diff a missing", status=1), "missing")


def test_diff_compares_kernels(lab):
    for name, count in (("a", 2), ("b", 5)):
        lab.gputrace(ZE, f"-w {name} -- ./ze setup launch={count}")
    kernel = lab.report("a").named("zeCommandListAppendLaunchKernel")[0]["kernel"]
    changes = map(json.loads, lab.gputrace("diff --format jsonl a b").out.splitlines())
    assert [(c["kernel"], c["count_a"], c["count_b"]) for c in changes if "kernel" in c] == [
        (kernel, 2, 5)]


def test_diff_compares_device_times_where_both_runs_have_them(lab):
    for name, flags in (("a", "--device"), ("b", "--device"), ("host", "")):
        lab.gputrace(flags, f"-w {name} -- device/timed plain quick=3 slow=2 finish")

    def kernels(runs):
        changes = map(json.loads, lab.gputrace("diff --format jsonl", runs).out.splitlines())
        return {change["kernel"]: change for change in changes if "kernel" in change}

    changes = kernels("a b")
    for run in "ab":
        intervals = lab.report(run).of_type("device")
        for kernel in "quick", "slow":
            assert changes[kernel][f"device_{run}_ns"] == sum(
                each["dur_ns"] for each in intervals if each["kernel"] == kernel)
    assert "device_a_ns" not in kernels("a host")["slow"]
    for runs, title in ("a b", "DEVICE"), ("a host", "HOST"):
        assert re.findall(r"(\w+) TIME A", lab.gputrace("diff", runs).out) == [title]


def test_later_parts_know_what_the_budget_took_off(lab):
    tracer = lab.start(lab.binary, ZE, "--detail 3 --budget 5% -f *LaunchKernel -f *QueryStatus",
                       "-w run --rotate 64K -- ./ze setup repeat=20 poll=100000 pause=20 end",
                       "launch=30000").finish(timeout=60)
    first, *_ = lab.report(parts(lab)).notes("budget")
    last = lab.report(parts(lab)[-1])
    assert first["start_ns"] < last.notes("rotated")[0]["start_ns"], tracer.err
    assert first in last.notes("budget")
