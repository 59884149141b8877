"""What a call and a context switch cost under each tracer."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack

from processes import CUDA, LEVEL_ZERO, OPENCL, RECORD, Command, Lab, run_loop
from rounds import Rounds, Row, Sizes, slowdown

# For a tracer to finish its round's work before the next one is timed.
SETTLE_SECONDS = 0.06


def one_call(lab: Lab, sizes: Sizes, loop: str, library: str, symbol: str) -> Iterator[Row]:
    command = lab.loops(loop, sizes.scaled(20_000))
    with ExitStack() as running:
        def timed(program: Command, owner: str, flags: str | None = None) -> Callable[[], float]:
            target = running.enter_context(lab.target(program, owner))
            if flags is not None:
                running.enter_context(lab.attached(
                    target, [library], f"-w {owner}.gputrace -f {symbol} {flags}", owner))

            def measure() -> float:
                time.sleep(SETTLE_SECONDS)
                return run_loop(target).each

            return measure

        running.enter_context(lab.floor((library, symbol)))
        running.enter_context(lab.bpftrace([(library, symbol)]))
        rounds = Rounds(3 * sizes.rounds, {
            "untraced": timed(command, "untraced"),
            "floor": timed(command, "floor"),
            "gputrace -e none": timed(command, "bare", "-e none"),
            "gputrace": timed(command, "gputrace", ""),
            "gputrace --stack": timed(command, "stacks", "--stack"),
            "bpftrace": timed(command, "bpftrace"),
            "ltrace": timed(["ltrace", "-o", "ltrace.out", "-e", f"{symbol}@MAIN",
                             *lab.loops(loop, sizes.scaled(500))], "untraced"),
            "uftrace": timed(["uftrace", "record", "--force", "--no-event", "-d", "uftrace.data",
                              *command], "untraced"),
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
    one, two = (lab.on_all_cores(lab.loops("push", sizes.scaled(60_000), threads=count))
                for count in (1, 2))
    with lab.floor((CUDA, "cuLaunchKernel")):
        rounds = Rounds(sizes.rounds, {
            "one thread": lambda: lab.trace(one, [CUDA], RECORD).timing.each,
            "two": lambda: lab.trace(two, [CUDA], RECORD).timing.each,
            "its one": lambda: lab.time(one, "floor").each,
            "floor's two": lambda: lab.time(two, "floor").each,
        })
    floor = rounds.times("floor's two", "its one")
    yield ("a call while two threads call flat out",
           f"{rounds.micros('two')}, {rounds.times('two', 'one thread')}; the floor: {floor}", "")


def switches(lab: Lab, sizes: Sizes) -> Iterator[Row]:
    for name, flags in (("-e none", "-e none"), ("default counters", "")):
        ratios = []
        for _ in range(3 * sizes.rounds):
            with lab.target(lab.loops("ping-pong", sizes.scaled(15_000)), "untraced") as player, \
                    lab.target(lab.loops("push"), "gputrace") as idler:
                alone = run_loop(player).each
                with lab.attached(idler, [CUDA], flags):
                    ratios.append(run_loop(player).each / alone)
        yield (f"a switch in an untraced pipe ping-pong, beside gputrace with {name}",
               f"{slowdown(ratios)} of {alone / 2 * 1e6:.2f} µs", "")
