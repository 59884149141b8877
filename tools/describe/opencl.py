"""OpenCL, whose constants are macros, grouped under comments that name their type."""

import re

from declarations import Function, constants_type
from headers import Headers, Source, integer_name
from library import Library, includes

LABELS = {"command_queue": "queue", "mem": "buffer", "device_id": "device",
          "platform_id": "platform"}
GROUPS = {"Error Codes": "cl_status", "command execution status": "cl_execution_status"}
NOT_ENUMS = {"cl_bool", "cl_version", "cl_khronos_vendor_id"}
EXTENSIONS = ("cl_ext.h", "cl_gl.h", "cl_egl.h")
# The extension functions that loaders export.
EXPORTED = r"cl(CreateEventFromGLsync|GetGLContextInfo|GetKernelSubGroupInfo|\w+EGL\w+)KHR" \
           r"|cl(CreateSubDevices|RetainDevice|ReleaseDevice)EXT"


def macro_value(text: str) -> int | None:
    shift = re.fullmatch(r"\(1 << (\d+)\)", text)
    if shift:
        return 1 << int(shift[1])
    return int(text, 0) if re.fullmatch(r"-?\d+|0x[0-9A-Fa-f]+", text) else None


def constant_groups(headers: Headers) -> dict[str, list[tuple[str, int]]]:
    groups: dict[str, list[tuple[str, int]]] = {}
    for file_name in ("cl.h", "cl_gl.h"):
        names: list[str] = []
        for line in headers.read(file_name).split("\n"):
            if line.startswith("/*") and not line.startswith("/* 0x"):
                title = line.strip("/* ")
                if title in GROUPS or title.startswith(("cl_", "Additional")):
                    names = [GROUPS[title]] if title in GROUPS else re.findall(r"cl_\w+", title)
            macro = re.match(r"#define (CL_\w+) +([^/]*)", line)
            value = macro_value(macro[2].strip()) if macro else None
            for name in names:
                if macro and value is not None and (value <= 0 or name != "cl_status"):
                    groups.setdefault(name, []).append((macro[1], value))
    for file_name in EXTENSIONS:
        for name, number in re.findall(r"#define (CL_\w+) +(-\d+)", headers.read(file_name)):
            groups["cl_status"].append((name, int(number)))
    return groups


def read(headers: Headers) -> list[Function]:
    for name, constants in constant_groups(headers).items():
        if name in GROUPS.values():
            headers.types[name] = constants_type("enum", name, "int32_t", constants)
        elif name in headers.cursors and name not in NOT_ENUMS:
            cursor = headers.cursors[name]
            is_flags = cursor.underlying_typedef_type.spelling == "cl_bitfield"
            headers.types[name] = constants_type(
                "flags" if is_flags else "enum", name, integer_name(cursor.type.get_canonical()),
                constants)
            headers.source.renamed[name] = name
    functions = headers.functions()
    for function in functions:
        if function.returns == "int32_t":
            function.returns = "cl_status"
        for param in function.params:
            if param.name == "errcode_ret":
                param.type, param.direction = "cl_status", "out"
    return functions


OPENCL = Library(
    "the headers of OpenCL 3.0",
    Source("#define CL_TARGET_OPENCL_VERSION 300\n#define CL_USE_DEPRECATED_OPENCL_1_0_APIS\n"
           + includes("CL/cl.h", *(f"CL/{name}" for name in EXTENSIONS)),
           rf"cl[A-Z]\w+(?<![A-Z]{{3}})(?<!LoaderInfo)|clCreateProgramWithIL|{EXPORTED}",
           lambda name: LABELS.get(name[3:], name[3:]), {"cl_bool": "bool32_t"}),
    read, ["cl_execution_status"])
