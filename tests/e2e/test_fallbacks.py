"""GPUTRACE_WITHOUT takes the paths that older kernels need."""

import time

import pytest

from harness import PLAIN, ZE


def without(feature):
    return {"GPUTRACE_WITHOUT": feature}


def test_classic_uprobes(lab, mode):
    trace = lab.trace(f"{ZE} {PLAIN} -f *Barrier -f plain_middle", "./ze setup threads=3 barrier",
                      mode=mode, env=without("uprobe-multi"))
    assert sorted(trace.shape()) == [(0, "zeCommandListAppendBarrier")] * 3 + [
        (1, "plain_middle")] * 3
    assert all(call["dur_ns"] for call in trace.calls)


def test_classic_uprobes_detach_after_the_prompt_is_back(lab):
    target = lab.start("./ze setup wait").waiting()
    tracer = lab.attach("-f zeCommandListAppend* -p", target.pid, env=without("uprobe-multi"))
    start = time.monotonic()
    tracer.stop()
    assert time.monotonic() - start < 2


def test_an_untouched_string_is_null_not_empty_when_it_cannot_be_paged_in(lab):
    trace = lab.trace("-f zeKernelCreate", "./ze setup kernel=typed", env=without("page-in"))
    assert [call["args"]["desc"]["pKernelName"] for call in trace.calls] == [None, "typed"]


@pytest.mark.parametrize("how", ["launch", "pid"])
def test_late_libraries_without_map_events(lab, how):
    trace = lab.trace("-f zeInit", "./late open=libze_loader.so.1 pause=1500 call=zeInit",
                      mode=how, env=without("map-events"))
    assert trace.counts() == {"zeInit": 1}
