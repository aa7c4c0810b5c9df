"""What there is to start, where, and in which tabs.

The controller sends the plan at each boot, and it is kept in memory. Only its directory is on the
volume, where it also marks that the project's files have arrived.
"""

import functools
import json
import os
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from onggi_common.home.files import replace_privately
from onggi_worker.system import proc
from onggi_worker.system.environment import in_home

INSTALL, SETUP = STEPS = "install", "setup"
_MAX_FILE_BYTES = 2**21


@dataclass(frozen=True)
class Plan:
    steps: dict[str, list[str]]
    services: dict[str, dict[str, str]]
    tabs: dict[str, str]  # By part, in the order in which the parts start.

    def before(self, part: str) -> list[str]:
        """The parts that this one waits for. Services do not wait for each other."""
        earlier = list(self.tabs)[: list(self.tabs).index(part)]
        return [each for each in earlier if part == SETUP or each == INSTALL]


@functools.cache
def in_memory() -> Path:
    """This boot's folder. A pod's /dev/shm may outlive a boot, so the name holds its time."""
    return Path(f"/dev/shm/.onggi-startup-{proc.started_at(1)}")


def on_volume() -> Path:
    return Path(in_home(".local/state/onggi/startup.v1"))


def read(path: Path) -> Any:
    """Returns None for a file that is missing or damaged, since the workload can write to it."""
    try:
        with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
            return json.loads(file.read(_MAX_FILE_BYTES))
    except (OSError, ValueError, TypeError, RecursionError):
        return None


def write(path: Path, value: object) -> None:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    replace_privately(path, json.dumps(value))


def save(plan: Plan) -> None:
    write(in_memory() / "plan", asdict(plan))


def load() -> Plan:
    """The plan is empty until the files have arrived, and for a template with nothing to start."""
    try:
        return Plan(**read(in_memory() / "plan"))
    except TypeError:
        return Plan({}, {}, {})


def save_directory(cwd: str) -> None:
    write(on_volume() / "directory", cwd)


def directory() -> str | None:
    return cwd if isinstance(cwd := read(on_volume() / "directory"), str) else None
