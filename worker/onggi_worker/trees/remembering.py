"""Spares a pull the reading of files that have not changed since an earlier one read them.

What is remembered is only a cache. If it is missing, damaged or cannot be saved, files are read.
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

_FILE = "values.v1.json"


class RememberingDisk(Disk):
    def __init__(self, root: Path, store: Path, now: int) -> None:
        super().__init__(root)
        self._path, self._began = store / _FILE, now
        # Both go by stamp and path.
        self._earlier = _load(self._path)
        self._settled: Section = {}

    def read(self, path: str, found: os.stat_result) -> str:
        if not (stat.S_ISREG(found.st_mode) and is_settled(found, self._began)):
            return super().read(path, found)
        key = f"{stamp_of(found)} {path}"
        value = self._settled[key] = self._earlier.get(key) or super().read(path, found)
        return value

    def save(self) -> None:
        if not self._settled.keys() <= self._earlier.keys():
            with contextlib.suppress(OSError):
                self._path.parent.mkdir(parents=True, exist_ok=True)
                replace_privately(self._path, json.dumps(self._settled, separators=(",", ":")))


def _load(path: Path) -> Section:
    try:
        values = json.loads(path.read_bytes())
    except (OSError, ValueError):
        return {}
    return values if isinstance(values, dict) else {}
