"""Remembers which of a large tree's files held no secret, so that each is read once."""

import hashlib
import os
import time
from collections.abc import Callable
from functools import cached_property
from pathlib import Path

from onggi.credentials import secret_files, secret_values
from onggi.credentials.secret_values import FoundSecret
from onggi.state import json_file
from onggi_common.agents.files import newest_first
from onggi_common.home.paths import state_directory
from onggi_common.trees.files import Disk
from onggi_common.trees.stamps import is_settled, stamp_of
from onggi_common.trees.state import save_record

# Fewer files than this are read sooner than a record is written.
_FEWEST_FILES, _MOST_TREES = 200, 8


class ScanCache:
    def __init__(self, root: Path) -> None:
        self._root, self._disk, self._began = root, Disk(root), time.time_ns()
        self._stamps: dict[str, str] = {}

    def secrets(self, path: str, find: Callable[[str], set[FoundSecret]]) -> set[FoundSecret]:
        """Calls `find`, unless the file is unchanged since a scan that found no secret."""
        found = self._disk.lstat(path)
        stamp = stamp_of(found) if found and is_settled(found, self._began) else None
        secrets = set() if stamp and stamp == self._earlier.get(path) else find(path)
        if stamp and not secrets:
            self._stamps[path] = stamp
        return secrets

    def save(self) -> None:
        if len(self._stamps) >= _FEWEST_FILES and self._stamps != self._earlier:
            save_record(self._path, stamps=self._stamps)
            for old in newest_first(self._path.parent.iterdir())[_MOST_TREES:]:
                old.unlink(missing_ok=True)

    @cached_property
    def _earlier(self) -> dict[str, str]:
        record = json_file.load(self._path, {"stamps": dict}, "The files are read again.")
        return dict(record.get("stamps", {}))

    @cached_property
    def _path(self) -> Path:
        # Another version of the rules may judge the same files otherwise.
        rules = [stamp_of(os.stat(str(each.__file__))) for each in (secret_files, secret_values)]
        name = hashlib.sha256(os.fsencode(f"{rules}{self._root}")).hexdigest()[:32]
        return state_directory() / "cleared" / f"{name}.json"
