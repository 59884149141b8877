"""The overhead estimate and --budget. How close they come is for the benchmarks to say."""

import re

import pytest

from harness import PLAIN, X86, ZE, assert_refusal, until
from markers import outline
from system import patched_bytes


def test_the_closing_line_estimates_the_overhead_and_names_its_cause(lab):
    trace = lab.trace(f"{PLAIN} -w run.gpt", "./plain outer=2 leaf=5000 sleep=100")
    closing = trace.run.err.splitlines()[-1]
    assert re.search(r"estimated overhead .*% \(\S+s, most for (attaching, )?plain_leaf\)$",
                     closing)
    assert trace.end["overhead"] > 0
    assert lab.gputrace("report -c run.gpt").err.splitlines()[-1] == closing


def test_heavy_overhead_is_reported_while_it_lasts_and_once(lab):
    target = lab.start("./plain wait leaf=1000000000").waiting()
    tracer = lab.attach(f"{PLAIN} -f plain_leaf --min-duration 1s -p", target.pid)
    target.resume()
    tracer.expect("over half .* plain_leaf; .*--budget", "err").stop()
    assert len(tracer.trace().notes("overhead")) == 1


def taken_off(trace):
    return {name for note in trace.notes("budget")
            for name in note["text"].partition(", for ")[2].split(", ")}


@pytest.mark.parametrize("without", ["", "uprobe-multi"])
def test_a_polling_loop_loses_its_probe_and_the_work_keeps_its_own(lab, without):
    trace = lab.trace("--detail 3 --budget 5% -f *LaunchKernel -f *QueryStatus",
                      "./ze setup repeat=20 poll=100000 launch=1 pause=20",
                      env={"GPUTRACE_WITHOUT": without})
    (note,) = trace.notes("budget")
    polls = trace.named("zeEventQueryStatus")
    assert taken_off(trace) == {"zeEventQueryStatus"}
    assert 0 < len(polls) < 2_000_000 and polls[-1]["start_ns"] < note["start_ns"]
    launches = trace.named("zeCommandListAppendLaunchKernel")
    assert len(launches) == 20 and all(call["dur_ns"] for call in launches)


@pytest.mark.parametrize("without", ["", "uprobe-multi"])
def test_the_breakpoint_goes_and_the_others_stay(lab, without):
    target = lab.start("./ze setup wait poll=200000 wait").waiting()
    lab.attach(f"{ZE} --budget 1% -f zeEventQueryStatus -f zeInit -p", target.pid,
               env={"GPUTRACE_WITHOUT": without})
    before = patched_bytes(target.pid, "libze_loader.so.1")
    target.resume().waiting()
    until(lambda: patched_bytes(target.pid, "libze_loader.so.1") < before, "a breakpoint to go")
    assert before - patched_bytes(target.pid, "libze_loader.so.1") <= (1 if X86 else 4)


def test_a_return_instruction_stays_probed_for_a_function_that_shares_it(lab):
    lab.compile("libshared.so", """
        static __attribute__((noinline)) long hot(long value) { return 3 * value + 1; }
        long (*const call_hot)(long) = hot;
        long rare(long value) { return hot(value + 1); }""", "-O2 -shared -fPIC")
    lab.compile("shared", """
        #include <unistd.h>
        long rare(long);
        extern long (*const call_hot)(long);
        int main(void) {
            for (int i = 0; i < 20000; i++) call_hot(i);
            usleep(300000);
            return rare(1) != 7;
        }""", "./libshared.so")
    trace = lab.trace("--uprobe-lib ./libshared.so -f hot -f rare --budget 1%", "./shared")
    assert taken_off(trace) == {"hot"}
    assert [bool(call["dur_ns"]) for call in trace.named("rare")] == [True]


def test_ranges_lose_both_of_their_ends(lab):
    trace = lab.trace("--budget 1% --uprobe-lib auto " + PLAIN,
                      "./marked repeat=100000 begin=turn pop end pause=300 begin=late leaf pop")
    assert outline(trace)[-1] == "plain_leaf"
    assert {"gputrace_begin", "gputrace_end"} <= taken_off(trace)


def test_allocations_are_not_counted_once_their_frees_are_not(lab):
    lab.compile("churn", """
        #include <stddef.h>
        #include <unistd.h>
        int cuMemAlloc_v2(void **, size_t), cuMemFree_v2(void *);
        int main(void) {
            for (int i = 0; i < 200000; i++) cuMemFree_v2(NULL);
            usleep(300000);
            void *block;
            cuMemAlloc_v2(&block, 4096);
            return cuMemFree_v2(block);
        }""", "work/libcuda.so.1")
    trace = lab.trace("--budget 1%", "./churn", env={"LD_LIBRARY_PATH": f"{lab.path}/work:."})
    assert {"cuMemAlloc_v2", "cuMemFree_v2"} <= taken_off(trace)
    assert not trace.named("cuMemAlloc_v2")


def test_a_program_that_keeps_finding_hot_functions_loses_the_probes_ahead(lab):
    names = [f"hot{number}" for number in range(40)]
    lab.compile("libmany.so", "".join(f"long {name}(long value) {{ return value + {number}; }}"
                                      for number, name in enumerate(names)), "-shared -fPIC")
    loops = "".join(f"long {name}(long); for (int i = 0; i < 20000; i++) {name}(i);"
                    for name in names)
    lab.compile("many", f"int main(void) {{ {loops} }}", "./libmany.so")
    trace = lab.trace("--uprobe-lib ./libmany.so --budget 1%", "./many")
    assert "not been called yet" in "".join(note["text"] for note in trace.notes("budget"))
    assert trace.named(names[0]) and not trace.named(names[-1])


def test_a_marker_goes_at_all_of_its_sites(lab):
    trace = lab.trace("--budget 1%", "./marked repeat=100000 mark=hot end pause=300 cold")
    assert taken_off(trace) == {"gputrace_mark"}
    assert set(outline(trace)) == {"*hot"}


def test_a_paused_trace_keeps_its_budget(lab):
    target = lab.start("./plain wait leaf=200000 wait").waiting()
    tracer = lab.attach(f"{PLAIN} --budget 1% -p", target.pid)
    lab.gputrace("ctl", tracer.pid, "pause")
    target.resume().waiting()
    trace = tracer.stop().trace()
    assert taken_off(trace) == {"plain_leaf"} and not trace.calls
    assert "none of the" not in tracer.err


def test_a_library_that_is_loaded_later_still_says_what_was_skipped(lab):
    lab.compile("later", """
        #include <dlfcn.h>
        long plain_leaf(long);
        int main(void) {
            for (int i = 0; i < 100000; i++) plain_leaf(i);
            return !dlopen("./libskipped.so", RTLD_NOW);
        }""", "./libplain.so")
    lab.compile("libskipped.so", """
        static void *choose(void) { return 0; }
        void unfindable(void) __attribute__((ifunc("choose")));""", "-shared -fPIC")
    trace = lab.trace(f"{PLAIN} --uprobe-lib libskipped.so --budget 1%", "./later")
    assert taken_off(trace) and "unfindable" in trace.notes("skipped")[0]["text"]


def test_totals_say_that_they_are_incomplete(lab):
    lab.gputrace(f"{PLAIN} --budget 1% -w run.gpt -- ./plain leaf=100000")
    for name in ("summary", "profile"):
        assert "(incomplete: --budget" in lab.gputrace(f"report --format {name} run.gpt").out


def test_a_quiet_program_keeps_all_its_probes(lab):
    trace = lab.trace(f"{PLAIN} --budget 1%", "./plain repeat=10 leaf=2 sleep=20")
    assert len(trace.calls) == 30 and not trace.notes("budget")


@pytest.mark.parametrize("value", ["0", "-1%", "much", "1%%"])
def test_a_bad_budget(lab, value):
    assert_refusal(lab.gputrace(f"--budget={value} -- true", status=2), "percentage")
