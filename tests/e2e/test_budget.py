"""The overhead estimate and --budget. How close they come is for the benchmarks to say."""

import re

import pytest

from harness import PLAIN, assert_refusal


def test_the_closing_line_estimates_the_overhead_and_names_its_cause(lab):
    trace = lab.trace(f"{PLAIN} -w run.gpt", "./plain outer=2 leaf=5000 sleep=100")
    closing = trace.run.err.splitlines()[-1]
    assert re.search(r"estimated overhead .*% \(\S+s, most for (attaching, )?plain_leaf\)$",
                     closing)
    assert trace.end["overhead"] > 0
    assert lab.gputrace("report -c run.gpt").err.splitlines()[-1] == closing


def test_a_polling_loop_loses_its_probe_and_the_work_keeps_its_own(lab):
    trace = lab.trace("--detail 3 --budget 5% -f *LaunchKernel -f *QueryStatus",
                      "./ze setup repeat=20 poll=100000 launch=1 pause=20")
    (note,) = trace.notes("budget")
    polls = trace.named("zeEventQueryStatus")
    assert note["text"].endswith("for zeEventQueryStatus")
    assert 0 < len(polls) < 2_000_000 and polls[-1]["start_ns"] < note["start_ns"]
    assert len(trace.named("zeCommandListAppendLaunchKernel")) == 20


def test_a_quiet_program_keeps_all_its_probes(lab):
    trace = lab.trace(f"{PLAIN} --budget 1%", "./plain repeat=10 leaf=2 sleep=20")
    assert len(trace.calls) == 30 and not trace.notes("budget")


@pytest.mark.parametrize("value", ["0", "-1%", "much", "1%%"])
def test_a_bad_budget(lab, value):
    assert_refusal(lab.gputrace(f"--budget={value} -- true", status=2), "percentage")
