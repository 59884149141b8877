"""The measurements. Each section yields rows of a measure, its figure and its target."""

import json
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from processes import Command, Lab, await_line, cpu_seconds, pipe

Row = tuple[str, str, str]

OPENCL, LEVEL_ZERO, CUDA = "libOpenCL.so.1", "libze_loader.so.1", "libcuda.so.1"
FORMATS = ("text", "summary", "jsonl", "bench", "profile", "perfetto", "folded", "projections")
RECORD = "-w run.gputrace"
MIB = 1 << 20


@dataclass
class Sizes:
    rounds: int
    scale: float
    flat_out_seconds: float
    many_calls: int

    def scaled(self, count: int) -> int:
        return max(1, round(count * self.scale))


class Rounds:
    """Takes each measurement once a round, so that the machine's drift cancels in their ratios."""

    def __init__(self, sizes: Sizes, measurements: dict[str, Callable[[], float]]) -> None:
        self.values: dict[str, list[float]] = {name: [] for name in measurements}
        order = list(measurements)
        for _ in range(sizes.rounds):
            for name in order:
                self.values[name].append(measurements[name]())
            order.append(order.pop(0))

    def ratios(self, name: str, base: str) -> list[float]:
        return [a / b for a, b in zip(self.values[name], self.values[base])]

    def times(self, name: str, base: str) -> str:
        return f"{median(self.ratios(name, base)):.2f} × {base}"

    def slowdown(self, name: str) -> str:
        ratios = self.ratios(name, "untraced")
        return f"{median(ratios) - 1:+.1%} ({min(ratios) - 1:+.0%} to {max(ratios) - 1:+.0%})"

    def micros(self, name: str) -> str:
        return f"{median(self.values[name]) * 1e6:.2f} µs"


def one_call(lab: Lab, sizes: Sizes, loop: str, library: str, symbol: str) -> Iterator[Row]:
    command = lab.loops(loop, sizes.scaled(40_000))

    def traced(flags: str) -> Callable[[], float]:
        return lambda: lab.trace(command, [library], f"{RECORD} -f {symbol} {flags}").timing.each

    ltrace = ["ltrace", "-o", "ltrace.out", "-e", f"{symbol}@MAIN",
              *lab.loops(loop, sizes.scaled(3000))]
    uftrace = ["uftrace", "record", "--force", "--no-event", "-d", "uftrace.data", *command]
    with lab.floor((library, symbol)), lab.bpftrace([(library, symbol)]):
        rounds = Rounds(sizes, {
            "untraced": lambda: lab.time(command).each,
            "floor": lambda: lab.time(command, "floor").each,
            "gputrace -e none": traced("-e none"),
            "gputrace": traced(""),
            "gputrace --stack": traced("--stack"),
            "bpftrace": lambda: lab.time(command, "bpftrace").each,
            "ltrace": lambda: lab.time(ltrace).each,
            "uftrace": lambda: lab.time(uftrace).each,
        })
    targets = {"gputrace": "1 × bpftrace"} if loop == "push" else {
        "gputrace -e none": "1.3 × floor", "gputrace": "1.6 × floor, 0.55 × bpftrace"}
    for name in rounds.values:
        figures = [rounds.micros(name)]
        if name not in ("untraced", "floor"):
            figures.append(rounds.times(name, "floor"))
        if name.startswith("gputrace"):
            figures.append(rounds.times(name, "gputrace" if "stack" in name else "bpftrace"))
        yield f"`{symbol}`: {name}", ", ".join(figures), targets.get(name, "")


def calls(lab: Lab, sizes: Sizes) -> Iterator[Row]:
    yield from one_call(lab, sizes, "opencl", OPENCL, "clGetDeviceInfo")
    yield from one_call(lab, sizes, "level-zero", LEVEL_ZERO, "zeCommandListAppendLaunchKernel")
    yield from one_call(lab, sizes, "push", CUDA, "cuLaunchKernel")


def threads(lab: Lab, sizes: Sizes) -> Iterator[Row]:
    one, two = (lab.loops("push", sizes.scaled(60_000), threads=count) for count in (1, 2))
    with lab.floor((CUDA, "cuLaunchKernel")):
        rounds = Rounds(sizes, {
            "one thread": lambda: lab.trace(one, [CUDA], RECORD).timing.each,
            "two": lambda: lab.trace(two, [CUDA], RECORD).timing.each,
            "its one": lambda: lab.time(one, "floor").each,
            "floor's two": lambda: lab.time(two, "floor").each,
        })
    floor = rounds.times("floor's two", "its one")
    yield ("a call while two threads call flat out",
           f"{rounds.micros('two')}, {rounds.times('two', 'one thread')}; the floor: {floor}", "")


def switches(lab: Lab, sizes: Sizes) -> Iterator[Row]:
    def switch() -> float:
        return lab.time(lab.loops("ping-pong", sizes.scaled(50_000))).each / 2

    def beside(flags: str) -> float:
        with lab.target(lab.loops("push"), "gputrace") as idler, lab.attached(idler, [CUDA], flags):
            return switch()

    rounds = Rounds(sizes, {"untraced": switch, "-e none": lambda: beside("-e none"),
                            "default counters": lambda: beside("")})
    for name in ("-e none", "default counters"):
        yield (f"a switch in an untraced pipe ping-pong, beside gputrace with {name}",
               f"{rounds.micros(name)} against {rounds.micros('untraced')}, "
               f"{rounds.slowdown(name)}", "")


def formats(lab: Lab, sizes: Sizes) -> Iterator[Row]:
    command = lab.loops("launch-sync", seconds=sizes.flat_out_seconds)
    for flags in [f"-o {name}:flat-out" for name in FORMATS] + ["-w flat-out"]:
        run = lab.trace(command, [CUDA], flags)
        for path in lab.scratch.glob("flat-out*"):
            path.unlink()
        yield (f"one thread flat out for {sizes.flat_out_seconds:g} s: `{flags.split(':')[0]}`",
               f"{run.lost:,} lost of {2 * run.timing.turns:,}; the tracer takes "
               f"{run.cpu_seconds / run.timing.seconds:.0%} of a core and "
               f"{run.peak_bytes / MIB:.1f} MiB", "0 lost")


def recorder(lab: Lab, sizes: Sizes) -> Iterator[Row]:
    command = lab.loops("level-zero", sizes.scaled(200_000))
    runs = [lab.trace(command, [LEVEL_ZERO], RECORD) for _ in range(sizes.rounds)]
    rate = median(2 * run.calls / run.cpu_seconds for run in runs)
    size = (lab.scratch / "run.gputrace").stat().st_size
    yield "reader and recorder", f"{rate / 1e6:.1f} million records a CPU second", "3 million"
    yield "a launch loop on disk", f"{size / runs[-1].calls:.1f} bytes a call", "24"


def report(lab: Lab, sizes: Sizes) -> Iterator[Row]:
    count = lab.trace(lab.loops("launch-sync", sizes.scaled(500_000)), [CUDA], RECORD).calls
    for name, target in (("summary", "2 million"), ("jsonl", "1 million"), ("text", "")):
        seconds = median(lab.report(f"--format {name} run.gputrace")[0]
                         for _ in range(sizes.rounds))
        yield (f"`report --format {name}`, launches and syncs",
               f"{count / seconds / 1e6:.2f} million calls a second", target)


def memory(lab: Lab, sizes: Sizes) -> Iterator[Row]:
    live, replayed = [], []
    for count in (sizes.many_calls // 10, sizes.many_calls):
        run = lab.trace(lab.loops("launch-sync", count // 2), [CUDA], f"-c {RECORD}")
        live.append(f"{run.peak_bytes / MIB:.1f} MiB at {count:,} calls")
        replayed.append(f"{lab.report('run.gputrace')[1] / MIB:.1f} MiB at {count:,} calls")
    yield "memory beside the ring, live", "; ".join(live), "100 MiB, and flat"
    yield "memory in `report`", "; ".join(replayed), "100 MiB, and flat"


def start_and_stop(lab: Lab) -> tuple[float, float]:
    with lab.target(lab.loops("slow"), "gputrace") as target:
        print(file=pipe(target.stdin), flush=True)
        command = lab.attach_command(target, [LEVEL_ZERO], "--detail 3 --format jsonl")
        start = time.perf_counter()
        with lab.start(command, stderr=subprocess.DEVNULL) as tracer:
            await_line(tracer, tracer.stdout, '"type":"call"')
            first_call = time.perf_counter()
            tracer.send_signal(signal.SIGINT)
            pipe(tracer.stdout).read()
            tracer.wait()
            end = time.perf_counter()
        target.terminate()
    return first_call - start, end - first_call


def latency(lab: Lab, sizes: Sizes) -> Iterator[Row]:
    starts, stops = zip(*(start_and_stop(lab) for _ in range(sizes.rounds)))
    yield "from start to the first call, all of Level Zero", f"{median(starts):.2f} s", "0.3 s"
    yield "from Ctrl-C to the prompt", f"{median(stops):.2f} s", "0.5 s"


def idle(lab: Lab, sizes: Sizes) -> Iterator[Row]:
    seconds = 5 * sizes.scale
    with lab.target(lab.loops("level-zero"), "gputrace") as target, \
            lab.attached(target, [LEVEL_ZERO], "") as tracer:
        time.sleep(0.5)
        before = cpu_seconds(tracer.pid)
        time.sleep(seconds)
        share = (cpu_seconds(tracer.pid) - before) / seconds
    yield "the tracer of an idle target", f"{share:.2%} of a core", "0.5%"


def one_program(lab: Lab, sizes: Sizes, name: str, program: Command, turns: int,
                libraries: list[str]) -> Iterator[Row]:
    lab.trace([*program, 1], libraries, "--format jsonl")
    lines = [json.loads(line) for line in (lab.scratch / "stdout").read_text().splitlines()]
    functions = sorted({(line["lib"], line["func"]) for line in lines if line["type"] == "call"})
    command = [*program, sizes.scaled(turns)]
    estimates = []

    def traced() -> float:
        run = lab.trace(command, libraries)
        estimates.append(run.estimate)
        return run.timing.each

    with lab.bpftrace(functions):
        rounds = Rounds(sizes, {"untraced": lambda: lab.time(command).each, "gputrace": traced,
                                "bpftrace": lambda: lab.time(command, "bpftrace").each})
    yield (f"{name}, {rounds.micros('untraced')} a turn, {len(functions)} functions",
           f"gputrace {rounds.slowdown('gputrace')}; bpftrace {rounds.slowdown('bpftrace')}", "")
    true = median(rounds.ratios("gputrace", "untraced")) - 1
    yield (f"{name}: the estimated overhead", f"{median(estimates):.1%} for a true {true:.1%}",
           "within a quarter")


def programs(lab: Lab, sizes: Sizes) -> Iterator[Row]:
    python = [sys.executable, Path(__file__).resolve().with_name("python_loops.py")]
    yield from one_program(lab, sizes, "a PyOpenCL loop", [*python, "pyopencl"], 3000, [OPENCL])
    yield from one_program(lab, sizes, "ViennaCL's CG", [lab.programs / "solve_cg"], 40, [OPENCL])
    yield from one_program(lab, sizes, "NumPy solves on reference LAPACK", [*python, "numpy"], 200,
                           ["liblapack.so.3", "libblas.so.3"])


def budget(lab: Lab, sizes: Sizes) -> Iterator[Row]:
    def traced(flags: str, turns: int) -> Callable[[], float]:
        return lambda: lab.trace(lab.loops("poll", turns), [LEVEL_ZERO],
                                 f"-c --detail 3 {flags}").timing.each

    launches = sizes.scaled(1500)
    rounds = Rounds(sizes, {"untraced": lambda: lab.time(lab.loops("poll", launches)).each,
                            "no budget": traced("", 1), "1%": traced("--budget 1%", launches)})
    yield ("a query flat out between launches, `--detail 3 --budget 1%`",
           f"{rounds.slowdown('1%')}; with no budget, {rounds.times('no budget', 'untraced')}",
           "1%")


SECTIONS: dict[str, Callable[[Lab, Sizes], Iterator[Row]]] = {
    section.__name__: section for section in (calls, threads, switches, formats, recorder, report,
                                              memory, latency, idle, programs, budget)}
