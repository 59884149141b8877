"""One QEMU guest: its disk, its command line, and the verdict on what its console showed."""

import os
import re
import select
import shutil
import subprocess
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

MACHINES = {
    "x86_64": ["-M", "q35", "-cpu", "max,la57=off", "-vga", "none"],
    "aarch64": ["-M", "virt", "-cpu", "max,pauth-impdef=on,sve=off,sme=off,lpa2=off"],
}
# With a thread per CPU, QEMU can go on running an int3 that the x86 kernel has already patched
# away while it turns a tracepoint on or off, and the guest oopses.
ACCELERATORS = {"x86_64": "tcg,thread=single", "aarch64": "tcg"}
CONSOLES = {"x86_64": "ttyS0", "aarch64": "ttyAMA0"}
# Debian's cloud kernels have NVMe and ext4 built in, so they boot with no initramfs.
KERNEL_ARGUMENTS = (
    "root=/dev/nvme0n1 rootfstype=ext4 rootwait rw init=/guest/init "
    "quiet panic=-1 oops=panic mitigations=off cryptomgr.notests nowatchdog"
)
EXIT_LINE = re.compile(r"guest command exited with (\d+)")


class GuestError(Exception):
    """The guest did not run its command to a successful end."""


@dataclass(frozen=True)
class Settings:
    cpus: int
    exact_counters: bool
    time_limit: float
    silence_limit: float
    kernel_arguments: str = ""


@dataclass(frozen=True)
class Guest:
    name: str
    architecture: str
    root: Path
    kernel: Path


def make_disk(guest: Guest, files: list[Path], script: str, scratch: Path) -> Path:
    """Files keep their absolute paths, so run paths, byte code and tracebacks stay right."""
    tree, disk = scratch / "tree", scratch / "disk"
    subprocess.run(["cp", "-al", guest.root, tree], check=True)
    for file in files:
        copy = tree / file.relative_to("/")
        copy.parent.mkdir(parents=True, exist_ok=True)
        # The tree's files are links to the cached root's: replace them, never write to them.
        subprocess.run(["cp", "-aTH", "--remove-destination", file, copy], check=True)
    shutil.copytree(guest.kernel / "modules", tree / "guest/modules")
    shutil.copy(Path(__file__).with_name("init"), tree / "guest")
    (tree / "guest/command").write_text(script)
    mke2fs = shutil.which("mke2fs") or "/usr/sbin/mke2fs"
    disk.touch()
    subprocess.run([mke2fs, "-q", "-t", "ext4", "-O", "^has_journal,^metadata_csum",
                    "-d", tree, disk, "4G"], check=True)
    shutil.rmtree(tree)
    return disk


def qemu_command(guest: Guest, disk: Path, settings: Settings) -> list[str]:
    return [
        f"qemu-system-{guest.architecture}", *MACHINES[guest.architecture],
        "-accel", ACCELERATORS[guest.architecture], "-m", "2G", "-smp", str(settings.cpus),
        *(["-icount", "shift=0,sleep=off"] if settings.exact_counters else []),
        "-nic", "none", "-display", "none", "-monitor", "none", "-serial", "stdio", "-no-reboot",
        "-drive", f"file={str(disk).replace(',', ',,')},format=raw,if=none,id=root,cache=unsafe",
        "-device", "nvme,drive=root,serial=root",
        "-kernel", str(guest.kernel / "vmlinuz"),
        "-append",
        f"console={CONSOLES[guest.architecture]} {KERNEL_ARGUMENTS} {settings.kernel_arguments}",
    ]


def console_lines(console: int, settings: Settings) -> Iterator[str]:
    """Ends when QEMU does. An unfinished last line is kept: it names the test that hung."""
    deadline = time.monotonic() + settings.time_limit
    pending = b""
    problem = None
    while True:
        remaining = deadline - time.monotonic()
        if remaining <= 0:
            problem = f"still running after {settings.time_limit:g} s (--time-limit)"
            break
        if not select.select([console], [], [], min(remaining, settings.silence_limit))[0]:
            if remaining <= settings.silence_limit:
                continue
            problem = f"hung: no output for {settings.silence_limit:g} s (--silence-limit)"
            break
        data = os.read(console, 65536)
        if not data:
            break
        *lines, pending = (pending + data).split(b"\n")
        yield from (line.rstrip(b"\r").decode(errors="replace") for line in lines)
    if pending:
        yield pending.decode(errors="replace")
    if problem:
        raise GuestError(problem)


def watch(console: int, settings: Settings, show: Callable[[str], None]) -> None:
    cause = "QEMU stopped before the command ended"
    for line in console_lines(console, settings):
        if exited := EXIT_LINE.fullmatch(line):
            if exited[1] != "0":
                raise GuestError(f"the command exited with {exited[1]}")
            return
        show(line)
        if "Kernel panic" in line:
            cause = line[line.index("Kernel panic"):]
    raise GuestError(cause)


def boot(guest: Guest, disk: Path, settings: Settings, show: Callable[[str], None]) -> None:
    """Passes each console line to `show`, and returns only if the command succeeded."""
    with subprocess.Popen(qemu_command(guest, disk, settings), stdin=subprocess.DEVNULL,
                          stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as qemu:
        assert qemu.stdout
        try:
            watch(qemu.stdout.fileno(), settings, show)
        finally:
            qemu.kill()
