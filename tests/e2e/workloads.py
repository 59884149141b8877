"""Traces short Python programs that call GPU libraries through ctypes, and reads the summary."""

import re
import textwrap
from pathlib import Path

from harness import ROOT

PYTHON = "/usr/bin/python3"
PRELUDE = Path(ROOT, "tests/fixtures/work/prelude.py").read_text()


def script(lab, text):
    (lab / "program.py").write_text(PRELUDE + textwrap.dedent(text))
    return [PYTHON, "program.py"]


def traced(lab, command, flags="", **options):
    """One run, with the text, bench and profile outputs beside its JSON lines."""
    outputs = "-e none -w run.gputrace -o text:text -o bench:bench -o profile:profile"
    trace = lab.trace(f"{outputs} {flags}", command, **options)
    trace.text, trace.bench, trace.profile = (
        (lab / name).read_text() for name in ("text", "bench", "profile"))
    return trace


def section(text, title):
    """A table of the summary, as {first cell: the other cells}."""
    table = re.search(rf"^{title}  .*\n((?:.+\n)*)", text, re.M)
    assert table, f"no {title} in {text}"
    rows = [re.split(r" {2,}", line.strip()) for line in table[1].splitlines()]
    return {row[0]: row[1:] for row in rows}


def waited(trace, call):
    """The kernels and other calls that a wait covered."""
    return [trace.by_id[id].get("kernel", trace.by_id[id]["func"]) for id in call["waited_on"]]


def counted(trace, field):
    return [call[field] for call in trace.calls if field in call and call["counted"]]
