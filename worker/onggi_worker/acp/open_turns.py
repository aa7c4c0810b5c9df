"""An empty file for each session whose last turn has not been answered by its agent.

It outlives the worker, so that a turn which a restart cut short is not taken for a finished one.
A full disk costs only that knowledge, and never the turn.
"""

import contextlib
from pathlib import Path

from onggi_worker.system.environment import in_home

KILLED = 137  # as a shell reports SIGKILL
_FOLDER = ".local/state/onggi/open-turns.v1"


def mark(name: str) -> None:
    with contextlib.suppress(OSError):
        (folder := Path(in_home(_FOLDER))).mkdir(mode=0o700, parents=True, exist_ok=True)
        (folder / name).touch()


def clear(name: str) -> None:
    with contextlib.suppress(OSError):
        Path(in_home(_FOLDER), name).unlink()


def begun_at() -> dict[str, float]:
    try:
        return {each.name: each.lstat().st_mtime for each in Path(in_home(_FOLDER)).iterdir()}
    except OSError:
        return {}
