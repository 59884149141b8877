#!/usr/bin/python3
"""Checks that includes point one way between the folders of user/, and who may see libbpf."""

import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

# A folder may include itself and the folders of earlier layers.
LAYERS = [{"base"}, {"api", "symbols", "record"}, {"capture", "trace"}, {"output"}, {"cli"}]
# These run inside the traced program, so they share no code with the rest.
STANDALONE = {"agent"}
RANK = {folder: rank for rank, layer in enumerate(LAYERS) for folder in layer}
INCLUDE = re.compile(r'\s*#\s*include\s*[<"]([^>"]+)[>"]')


def objection(folder: str, header: str, root: Path) -> str | None:
    """Why a file in user/FOLDER, or in bpf/, may not include this header."""
    parts = Path(os.path.normpath(header)).parts
    if ".." in parts:
        return "name a header by its path from user/"
    if folder == "bpf":
        return "bpf/ cannot use user/" if parts[0] in RANK else None
    if (parts[0] == "bpf" or header.endswith(".skel.h")) and folder != "capture":
        return "only capture knows libbpf"
    if header != "abi.h" and (root / "bpf" / header).is_file():
        return "abi.h is the only header shared with bpf/"
    if parts[0] in RANK and parts[0] != folder and RANK[parts[0]] >= RANK.get(folder, 0):
        return f"{folder} cannot depend on {parts[0]}"
    return None


def problems(root: Path) -> Iterator[str]:
    for path in sorted([*root.glob("user/*/**/*.[ch]"), *root.glob("bpf/*.[ch]")]):
        name = path.relative_to(root)
        folder = name.parts[1] if name.parts[0] == "user" else "bpf"
        if folder not in {*RANK, *STANDALONE, "bpf"}:
            yield f"{name}: user/{folder} has no layer; give it one in {Path(__file__).name}"
            continue
        for number, line in enumerate(path.read_text().splitlines(), 1):
            if (match := INCLUDE.match(line)) and (reason := objection(folder, match[1], root)):
                yield f"{name}:{number}: {match[1]}: {reason}"


def main() -> int:
    found = list(problems(Path(sys.argv[1] if len(sys.argv) > 1 else ".")))
    for problem in found:
        print(problem, file=sys.stderr)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
