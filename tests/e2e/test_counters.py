"""Counter deltas belong to one call and its own thread."""

import pytest

from harness import PLAIN, SCALE
from system import HAS_CYCLES, HAS_INSTRUCTIONS

needs_pmu = pytest.mark.skipif(not HAS_INSTRUCTIONS, reason="no PMU here counts instructions")
# The first call also faults in its own code, and the kernel's page for single steps.
SLACK = 10


@pytest.mark.small
def test_page_faults_across_sleeps_migrations_and_threads(lab, mode):
    trace = lab.counted(f"{PLAIN} -f plain_touch -e page-faults",
                        "./plain faults=1 threads=3 faults=1000 faults=300", mode=mode)
    assert len(trace.calls) == 7
    for call in trace.calls[1:]:
        assert 0 <= call["counters"]["page-faults"] - int(call["args"]["arg1"], 16) <= SLACK


def test_page_faults_are_exact_once_warm(lab):
    trace = lab.counted(f"{PLAIN} -f plain_touch -e page-faults", "./plain faults=200 faults=1000")
    assert trace.calls[1]["counters"] == {"page-faults": 1000}


@pytest.mark.small
def test_task_clock_leaves_out_sleep(lab):
    trace = lab.counted(f"{PLAIN} -f plain_s* -e task-clock", "./plain spin=100 sleep=500")
    spin, sleep = trace.one("plain_spin"), trace.one("plain_sleep")
    assert 90e6 <= spin["counters"]["task-clock"] <= spin["dur_ns"] * 1.05
    assert sleep["counters"]["task-clock"] < min(20e6 * SCALE, 250e6)
    assert sleep["dur_ns"] >= 500e6


def test_counters_are_keyed_as_spelled(lab):
    call = lab.counted(f"{PLAIN} -e faults,cs", "./plain sleep=20").one("plain_sleep")
    assert list(call["counters"]) == ["faults", "cs"]
    assert call["counters"]["cs"] >= 1


def test_no_counters(lab):
    assert not lab.trace(f"{PLAIN} -e none", "./plain leaf").one("plain_leaf").get("counters")


def test_an_unknown_count_is_never_zero(lab):
    call = lab.trace(f"{PLAIN} -e page-faults --returns none", "./plain leaf").one("plain_leaf")
    assert (call.get("counters") or {}).get("page-faults") is None


@pytest.mark.skipif(HAS_CYCLES, reason="this machine has a PMU")
def test_software_events_stand_in_and_one_line_says_so(lab):
    trace = lab.trace(PLAIN, "./plain leaf")
    assert trace.one("plain_leaf")["counters"].keys() == {"task-clock", "page-faults"}
    assert len([line for line in trace.run.err.splitlines()
                if "PMU" in line or "hardware" in line]) == 1


@needs_pmu
@pytest.mark.small
def test_pmu_cycles_and_instructions_are_the_default(lab):
    trace = lab.trace(f"{PLAIN} -f plain_loop", "./plain loop=1000 loop=1000000")
    assert trace.calls[1]["counters"].keys() == {"cycles", "instructions"}


@needs_pmu
@pytest.mark.small
def test_pmu_instructions_of_a_known_loop(lab):
    call = lab.counted(f"{PLAIN} -f plain_loop -e instructions", "./plain loop=50000000").calls[0]
    assert call["counters"]["instructions"] == pytest.approx(100_000_000, rel=0.02)
