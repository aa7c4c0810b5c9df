"""Saves the state of each tab in a file of its own on the volume.

The workload can write there, and a snapshot can come from anywhere. So we limit how much of a file
we read, and treat one that is damaged or of another version as missing.
"""

import contextlib
import json
import os
import stat
from collections.abc import Collection
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from onggi_worker.arguments import is_text
from onggi_worker.system.environment import are_variables, in_home

FOLDER = ".local/state/onggi/tabs.v1"
MAX_FILE_BYTES = 2**20
# JSON expands a byte to at most six, and a colourful screen by about 1.5 times.
MAX_PICTURE_BYTES = 2**19


@dataclass(frozen=True)
class SavedAgent:
    name: str
    cwd: str
    variables: dict[str, str]  # The variables that move its folders.
    yolo: bool
    named: str  # The conversation on its command line, if any.
    typed: bool  # The user typed it into a shell, to which it returns.
    started_at: float
    drew_at: float
    seen_at: float


@dataclass(frozen=True)
class SavedTab:
    cwd: str
    cols: int
    rows: int
    picture: str
    program: str  # The foreground command; empty for a shell at its prompt.
    exit_code: int | None
    out_of_memory: bool
    agent: SavedAgent | None


def write(name: str, tab: SavedTab) -> None:
    """Saves the tab. On a full disk, the previous file stays as it was."""
    folder = Path(in_home(FOLDER))
    draft, fields = folder / f".{name}", asdict(tab)
    while len(content := json.dumps(fields).encode()) > MAX_FILE_BYTES and fields["picture"]:
        fields["picture"] = last_lines(fields["picture"], len(fields["picture"]) // 2)
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        draft.unlink(missing_ok=True)
        with draft.open("xb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(folder / name)
    except OSError:
        remove(draft.name)


def last_lines(picture: str, length: int) -> str:
    return picture if len(picture) <= length else picture[-length - 1 :].partition("\n")[2]


def read(name: str) -> SavedTab | None:
    try:
        fields = read_json(Path(in_home(FOLDER), name))
        agent = fields.pop("agent")
        tab = SavedTab(**fields, agent=None if agent is None else SavedAgent(**agent))
    except (OSError, ValueError, TypeError, KeyError, RecursionError):
        return None
    return tab if _is_valid(tab) else None


def read_json(path: Path) -> dict[str, Any]:
    with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
        if not stat.S_ISREG(os.fstat(file.fileno()).st_mode):
            raise ValueError("not a plain file")
        return dict(json.loads(file.read(MAX_FILE_BYTES)))


def _is_valid(tab: SavedTab) -> bool:
    agent = tab.agent
    return (
        _is_word(tab.cwd)
        and _is_word(tab.program)
        and type(tab.picture) is str
        and type(tab.cols) is type(tab.rows) is int
        and type(tab.out_of_memory) is bool
        and (tab.exit_code is None or (type(tab.exit_code) is int and 0 <= tab.exit_code <= 255))
        and (
            agent is None
            or (
                all(map(_is_word, (agent.name, agent.cwd, agent.named)))
                and are_variables(agent.variables)
                and type(agent.yolo) is type(agent.typed) is bool
                and type(agent.started_at) is type(agent.drew_at) is type(agent.seen_at) is float
            )
        )
    )


def _is_word(value: Any) -> bool:
    return is_text(value) and len(value) <= 4096


def remove(name: str) -> None:
    with contextlib.suppress(OSError):
        Path(in_home(FOLDER), name).unlink()


def remove_all_but(names: Collection[str]) -> None:
    with contextlib.suppress(OSError):
        for name in set(os.listdir(in_home(FOLDER))).difference(names):
            remove(name)
