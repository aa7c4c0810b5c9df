"""What running processes cost, by the kernel's own accounts."""

import contextlib
import json
import re
import time
from pathlib import Path


def workspace_processes(folder):
    """The command line of each process of a local workspace, inside its sandbox or beside it."""
    found, pending = {}, [json.loads((folder / "launched.json").read_text())["pid"]]
    while pending:
        pid = pending.pop()
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            found[pid] = Path(f"/proc/{pid}/cmdline").read_text().split("\0")
            for children in Path(f"/proc/{pid}/task").glob("*/children"):
                pending += map(int, children.read_text().split())
    return found


def private_megabytes(pids):
    """Pages that no other process maps, clean or dirty."""
    rollups = "".join(Path(f"/proc/{pid}/smaps_rollup").read_text() for pid in pids)
    return sum(map(int, re.findall(r"Private_(?:Clean|Dirty): +(\d+)", rollups))) * 1024 / 1e6


def percent_of_a_core(seconds, *groups):
    """The CPU that each group of pids uses over the same coming seconds."""
    before = [_cpu_seconds(group) for group in groups]
    began = time.monotonic()
    time.sleep(seconds)
    used = [_cpu_seconds(group) - start for group, start in zip(groups, before, strict=True)]
    return [100 * each / (time.monotonic() - began) for each in used]


def _cpu_seconds(pids):
    # The clock that clock_getcpuclockid names. /proc counts only in hundredths of a second.
    return sum(time.clock_gettime(~pid << 3 | 2) for pid in pids)
