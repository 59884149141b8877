"""Level Zero and Unified Runtime."""

import re

from declarations import Function
from headers import Headers, Source
from library import Library, direct_by_annotations, includes

LABELS = {"command_queue": "queue", "command_list": "list", "module_build_log": "log",
          "command_buffer": "graph"}


def label(name: str) -> str:
    word = re.sub(r"^[a-z]+_(exp_)?|(_ex[pt])?_handle_t$", "", name)
    return "buffer" if name == "ur_mem_handle_t" else LABELS.get(word, word)


def read(headers: Headers) -> list[Function]:
    functions = headers.functions()
    for function in functions:
        if function.name.endswith("ProcAddrTable") or "Tracer" in function.name:
            for param in function.params:
                if param.kind == "struct":  # a table of function pointers
                    param.type, param.is_pointer = "address", False
        direct_by_annotations(function)
    return functions


LEVEL_ZERO = Library(
    "the headers of Level Zero 1.32",
    Source(includes("stdbool.h", *(f"level_zero/{name}.h" for name in (
        "ze_ddi", "zet_ddi", "zes_ddi", "zer_ddi", "layers/zel_tracing_ddi",
        "layers/zel_tracing_register_cb", "loader/ze_loader"))),
        r"ze[tslr]?[A-Z]\w+", label, {"ze_bool_t": "bool"}, "c++"),
    read)

UNIFIED_RUNTIME = Library(
    "what the headers of Unified Runtime 0.10 to August 2026 agree on",
    Source(includes("stdbool.h", "ur_api.h"), r"ur[A-Z]\w+", label,
           {"ur_bool_t": "bool", "ur_native_handle_t": "address"}, "c++"),
    read, has_versions=True)
