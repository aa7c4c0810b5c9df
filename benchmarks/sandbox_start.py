"""How long a local sandbox takes to start, and the private memory of an idle one.

Run from the checkout, as root: `python -m benchmarks.sandbox_start`.
"""

import os
import re
import statistics
import tempfile
import time
from pathlib import Path

from tests.local.machine import Machine
from tests.support.network import Network


def seconds_to_start(machine):
    began = time.perf_counter()
    machine.start("trial")
    machine.call("trial", "sidekick", "log", limit=1)
    return time.perf_counter() - began


def report(machine):
    print(f"first start: {seconds_to_start(machine):.2f} s")
    later = []
    for _ in range(15):
        machine.run(machine.runtime.stop("trial"))
        later.append(seconds_to_start(machine))
    print(f"later starts: median {statistics.median(later):.2f} s, best {min(later):.2f} s")
    print(f"load average: {os.getloadavg()[0]:.1f}")
    time.sleep(3)
    for pid, argv in machine.processes("trial").items():
        rollup = Path(f"/proc/{pid}/smaps_rollup").read_text()
        kibibytes = int(re.search(r"Private_Dirty:\s+(\d+)", rollup)[1])
        print(f"{kibibytes / 1024:5.1f} MiB  {argv[3] if argv[2] == '-m' else argv[0]}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        network = Network(Path(directory))
        machine = Machine(Path(directory), network)
        try:
            report(machine)
        finally:
            machine.close()
            network.close()
