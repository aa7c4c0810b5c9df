"""Hashes this machine's files on a thread, so that it can go on while they are being sent."""

import contextlib
import threading
from collections.abc import Sequence
from pathlib import Path

from onggi_common.trees.files import Disk


class Hashing:
    def __init__(self, root: str, paths: Sequence[str]) -> None:
        self._values: dict[str, str | None] = {}
        self._closed = False
        # A daemon, so that a sync which fails does not wait for a large file.
        self._thread = threading.Thread(target=self._hash, args=(root, paths), daemon=True)
        self._thread.start()

    def values(self) -> dict[str, str | None]:
        """As in `onggi_common.trees.state`. A file that could not be read is left out."""
        self._thread.join()
        return self._values

    def close(self) -> None:
        self._closed = True

    def _hash(self, root: str, paths: Sequence[str]) -> None:
        disk = Disk(Path(root))
        for path in paths:
            if self._closed:
                return
            with contextlib.suppress(OSError):
                self._values[path] = disk.value(path)
