"""Keeps an empty file for each ACP session whose agent has not finished its turn.

The file outlives the worker, so a turn that a restart cut short is not mistaken for a finished one.
On a full disk we lose only this record, and the turn still runs.
"""

import contextlib
from pathlib import Path

from onggi_worker.system.environment import in_home

KILLED = 137  # The status that a shell reports for SIGKILL.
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
