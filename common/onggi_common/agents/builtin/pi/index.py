"""Finds Pi's conversations by id. The id is in a file's first line, so we index those once."""

import functools
import os
import time
from pathlib import Path

from onggi_common.agents import files, lines
from onggi_common.trees.stamps import is_settled, stamp_of


def header_of(path: Path) -> lines.Record:
    with path.open("rb") as file:
        return lines.parse(file.readline(2**20)) or {}


class _Index:
    def __init__(self, folder: Path) -> None:
        self._folder, self._stamp = folder, ""
        self._seen: set[str] = set()
        self._names: dict[str, set[str]] = {}

    def find(self, id: str) -> Path | None:
        self._catch_up()
        paths = files.newest_first(self._folder / name for name in self._names.get(id, ()))
        return next((path for path in paths if _id_of(path) == id), None)

    def _catch_up(self) -> None:
        began, found = time.time_ns(), self._folder.stat()
        if stamp_of(found) == self._stamp:
            return
        new = (
            name for name in set(os.listdir(self._folder)) - self._seen if name.endswith(".jsonl")
        )
        for path in files.newest_first(self._folder / name for name in new):
            self._seen.add(path.name)
            self._names.setdefault(_id_of(path), set()).add(path.name)
        self._stamp = stamp_of(found) if is_settled(found, began) else ""


def _id_of(path: Path) -> str:
    """Returns the id in the header. For an empty or damaged file, it is taken from the name."""
    return str(header_of(path).get("id", path.stem.partition("_")[2]))


_index_of = functools.lru_cache(_Index)


def find(folder: Path, id: str) -> Path | None:
    return _index_of(folder).find(id) if folder.is_dir() else None
