"""Whether an agent is running in a directory, and so may yet write to its conversation."""

import contextlib
import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from onggi_common.agents.interface import Adapter


def runs_in(adapter: Adapter, directory: Path) -> bool:
    finder = _on_macos if sys.platform == "darwin" else _on_linux
    return str(directory) in finder(adapter)


def _on_linux(adapter: Adapter) -> Iterator[str]:
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):  # The process ended, or is another user's.
            argv = os.fsdecode((process / "cmdline").read_bytes()).rstrip("\0").split("\0")
            if adapter.is_process(argv):
                yield os.readlink(process / "cwd")


def _on_macos(adapter: Adapter) -> Iterator[str]:
    for pid, *argv in map(str.split, _lines("/bin/ps", "-xww", "-o", "pid=,args=")):
        if adapter.is_process(argv):
            fields = _lines("/usr/sbin/lsof", "-a", "-p", pid, "-d", "cwd", "-Fn")
            yield from (field[1:] for field in fields if field.startswith("n"))


def _lines(*argv: str) -> list[str]:
    return os.fsdecode(subprocess.run(argv, capture_output=True).stdout).splitlines()
