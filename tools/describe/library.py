"""How one library's description is made, and the ways of finding its pointers' directions."""

import re
from dataclasses import dataclass, field
from typing import Callable

from declarations import Function
from headers import Headers, Source


@dataclass
class Library:
    origin: str  # for the generated file's first comment
    source: Source
    read: Callable[[Headers], list[Function]]
    # Types that no prototype uses, but the overlay does.
    also: list[str] = field(default_factory=list)


def includes(*names: str) -> str:
    return "".join(f"#include <{name}>\n" for name in names)


def direct_by_annotations(function: Function) -> None:
    """oneAPI's headers mark each parameter: [in,out][optional][range(0, *pCount)]."""
    names = {param.name for param in function.params}
    for param in function.params:
        marks = re.match(r"\s*\[(in|out|in, ?out)\]", param.note)
        if not param.is_pointer or not marks:
            continue
        extent = re.search(r"\[range\(0, ?\*?(\w+)\)\]", param.note)
        if extent and extent[1] in names:
            param.length = extent[1]
        elif "[range(" in param.note or param.kind == "char" or param.type == "uint8_t":
            continue
        if marks[1] == "in":
            param.direction = "in"
        elif marks[1] != "out" and param.kind == "int" and not param.length:
            param.direction = "inout"
        else:
            param.direction = "out"
    counts = {param.name for param in function.params if param.direction == "inout"}
    outputs = {param.name for param in function.params if param.direction == "out"}
    for param in function.params:
        if param.length in outputs:
            param.direction = param.length = ""
        elif param.length in counts and param.direction == "out":
            param.length += f", {param.length}"
