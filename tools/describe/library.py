"""How one library's description is made, and the ways of finding its pointers' directions."""

import re
from dataclasses import dataclass, field
from typing import Callable

from declarations import Function, Param
from headers import Headers, Source

PLURAL = re.compile(r".*(s|Array|[lL]ist|_arr|s_out|sOut|Mask)|from|to|data|extra"
                    r"|(edge|dependency)Data(_out)?")
NOT_PLURAL = re.compile(r".*([fF]lags|[sS]tatus|ss|[bB]ytes|Params|Props|[nN]um[A-Z]\w*|ms|seconds)"
                        r"(_out)?|p?Array|.*([mM]ipmapped|[lL]evel|Plane)Array")
COUNT = re.compile(r"num[A-Z]\w*|count")


@dataclass
class Library:
    origin: str  # for the generated file's first comment
    source: Source
    read: Callable[[Headers], list[Function]]
    # Types that no prototype uses, but the overlay does.
    also: list[str] = field(default_factory=list)
    # Each folder holds another version of the headers, and only what they agree on is described.
    has_versions: bool = False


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


def is_array(param: Param) -> bool:
    if param.kind == "address" and re.search(r"args|Params", param.name):
        return True
    return bool(PLURAL.fullmatch(param.name) and not NOT_PLURAL.fullmatch(param.name))


def direct_by_convention(function: Function) -> None:
    """For runtimes like CUDA's, where a pointer to a scalar is an output unless it is an array."""
    for param, following in zip(function.params, function.params[1:] + [None]):
        if not param.is_pointer or param.kind == "char" or param.type == "uint8_t":
            continue
        if is_array(param):
            if (param.is_const and following and not following.is_pointer
                    and following.kind == "int" and COUNT.fullmatch(following.name)):
                param.direction, param.length = "in", following.name
        elif param.kind == "struct":
            if param.is_const:
                param.direction = "in"
            elif re.search(r"Get|Malloc", function.name):
                param.direction = "out"
        elif not param.is_const:
            param.direction = "out"


def direct_solver_outputs(function: Function) -> None:
    """A GPU solver's pointers lead to device memory, apart from handles, settings and sizes."""
    is_getter = re.search(r"Get(?!Vector|Matrix)|_get_(?!vector|matrix)|_size_query", function.name)
    for param in function.params:
        if not param.is_pointer or param.is_const:
            continue
        is_size = "bufferSize" in function.name and re.search(
            r"lwork|InBytes|_bytes", param.name, re.IGNORECASE)
        if param.kind == "handle" or is_size or (is_getter and param.kind in ("int", "enum")):
            param.direction = "out"
        elif param.kind == "struct":
            param.type, param.is_pointer = "address", False


def keep_first_params(functions: list[Function], counts: dict[str, int]) -> None:
    """For symbols whose later parameters differ between the releases in use."""
    for function in functions:
        if function.name in counts:
            del function.params[counts[function.name]:]
            function.has_more_params = True
