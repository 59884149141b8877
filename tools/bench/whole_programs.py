"""Slowdowns of whole programs: as they are, as gputrace estimates them, and under a budget."""

import json
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from processes import LEVEL_ZERO, OPENCL, Command, Lab, run_loop
from rounds import Row, Sizes, slowdown

PYTHON = [sys.executable, Path(__file__).resolve().with_name("python_loops.py")]
LAPACK = ["liblapack.so.3", "libblas.so.3"]
ALTERNATIONS = 800


@dataclass
class Program:
    name: str
    command: Command  # but for its number of turns
    turns: int
    libraries: list[str]


def called_functions(lab: Lab, program: Program) -> list[tuple[str, str]]:
    lab.trace([*program.command, 1], program.libraries, "--format jsonl")
    lines = map(json.loads, (lab.copy("gputrace") / "stdout").read_text().splitlines())
    return sorted({(line["lib"], line["func"]) for line in lines if line["type"] == "call"})


def one_program(lab: Lab, sizes: Sizes, program: Program) -> Iterator[Row]:
    functions = called_functions(lab, program)
    command = [*program.command, sizes.scaled(program.turns)]
    turns, ours, theirs, estimates, delays, shares = [], [], [], [], [], []
    with lab.bpftrace(functions):
        for _ in range(sizes.rounds):
            run = lab.trace(command, program.libraries, is_paired=True)
            assert run.untraced
            turns.append(run.untraced.each)
            ours.append(run.timing.each / run.untraced.each)
            theirs.append(lab.time(command, "bpftrace").each / run.untraced.each)
            estimates.append(run.estimate)
            delays.append(run.timing.seconds - run.untraced.seconds)
            shares.append(run.delay)
    yield (f"{program.name}, {median(turns) * 1e6:.0f} µs a turn, {len(functions)} functions",
           f"gputrace {slowdown(ours)}; bpftrace {slowdown(theirs)}", "")
    yield (f"{program.name}: the estimate",
           f"{median(estimates):.1%} for a true {median(ours) - 1:.1%}; "
           f"{median(shares):.3f} s for a true {median(delays):.3f} s", "within a quarter")


def programs(lab: Lab, sizes: Sizes) -> Iterator[Row]:
    pyopencl, solve_cg = [*PYTHON, "pyopencl"], [lab.programs / "solve_cg"]
    for program in (
        Program("a PyOpenCL loop", pyopencl, 15_000, [OPENCL]),
        Program("ViennaCL's CG", solve_cg, 15, [OPENCL]),
        Program("NumPy solves on reference LAPACK", [*PYTHON, "numpy"], 60, LAPACK),
        Program("PyOpenCL, unpinned with workers", lab.on_all_cores(pyopencl), 6000, [OPENCL]),
        Program("ViennaCL, unpinned with workers", lab.on_all_cores(solve_cg), 15, [OPENCL]),
    ):
        yield from one_program(lab, sizes, program)


def alternate(lab: Lab, sizes: Sizes, command: Command, libraries: list[str],
              flags: str) -> tuple[float, float]:
    """The traced time over the untraced, and the same for a second untraced process."""
    with lab.target(command, "untraced") as untraced, lab.target(command, "control") as control, \
            lab.target(command, "gputrace") as traced, lab.attached(traced, libraries, flags):
        seconds = [[run_loop(target).seconds for target in (untraced, traced, control)]
                   for _ in range(sizes.scaled(ALTERNATIONS))]
    base, ours, other = map(sum, zip(*seconds))
    return ours / base, other / base


def budget(lab: Lab, sizes: Sizes) -> Iterator[Row]:
    for name, command, libraries, flags in (
        ("a query flat out between launches", lab.loops("poll", 1), [LEVEL_ZERO], "--detail 3"),
        ("NumPy solves on reference LAPACK", [*PYTHON, "numpy", 15], LAPACK, ""),
    ):
        ours, control = zip(*(alternate(lab, sizes, command, libraries, f"-c --budget 1% {flags}")
                              for _ in range(sizes.rounds)))
        yield (f"{name}, `--budget 1%`", f"{slowdown(ours)}; untraced again, {slowdown(control)}",
               "1%")
