#!/usr/bin/python3
"""Regenerates user/api/defs/NAME.gen.api from a vendor's headers. A build does not need this."""

import argparse
from pathlib import Path

import oneapi
import opencl
from declarations import description
from headers import Headers

LIBRARIES = {
    "level_zero": oneapi.LEVEL_ZERO,
    "opencl": opencl.OPENCL,
}
DEFINITIONS = Path(__file__).resolve().parents[2] / "user/api/defs"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="+", choices=LIBRARIES)
    parser.add_argument("-I", dest="folders", action="append", default=[], metavar="FOLDER",
                        help="where the headers are")
    options = parser.parse_args()
    for name in options.names:
        library = LIBRARIES[name]
        headers = Headers(library.source, options.folders)
        functions = library.read(headers)
        path = DEFINITIONS / f"{name}.gen.api"
        path.write_text(description(library.origin, headers.types, functions, library.also))
        print(f"{path.name}: {len(functions)} functions")


if __name__ == "__main__":
    main()
