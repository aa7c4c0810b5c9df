"""Caches the values of files, so that a pull does not read unchanged files again.

If the cache is missing, damaged or cannot be saved, the files are simply read.
"""

import contextlib
import json
import os
import stat
from pathlib import Path

from onggi_common.home.files import replace_privately
from onggi_common.trees.files import Disk
from onggi_common.trees.stamps import is_settled, stamp_of
from onggi_common.trees.state import Section
from onggi_worker.trees.blob_files import Made

_FILE = "values.v1.json"


class CachingDisk(Disk):
    def __init__(self, root: Path, store: Path, now: int) -> None:
        super().__init__(root)
        self._path, self._began = store / _FILE, now
        # Both are keyed by stamp and path.
        self._earlier = _load(self._path)
        self._settled: Section = {}

    def read(self, path: str, found: os.stat_result) -> str:
        if not (stat.S_ISREG(found.st_mode) and is_settled(found, self._began)):
            return super().read(path, found)
        key = _key(path, found)
        value = self._settled[key] = self._earlier.get(key) or super().read(path, found)
        return value

    def save(self) -> None:
        if not self._settled.keys() <= self._earlier.keys():
            _save(self._path, self._settled)


def cache_seed_files(store: Path, made: Made, placed_after: int) -> None:
    """`placed_after` is a file system time from before any other program could reach the files."""
    older = (each for each in made.items() if each[1].status.st_ctime_ns < placed_after)
    if values := {_key(path, file.status): file.value for path, file in older}:
        _save(store / _FILE, values)


def _key(path: str, found: os.stat_result) -> str:
    return f"{stamp_of(found)} {path}"


def _save(path: Path, values: Section) -> None:
    with contextlib.suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        replace_privately(path, json.dumps(values, separators=(",", ":")))


def _load(path: Path) -> Section:
    try:
        values = json.loads(path.read_bytes())
    except (OSError, ValueError):
        return {}
    return values if isinstance(values, dict) else {}
