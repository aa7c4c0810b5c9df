"""Buffers what is read during the pause, so programs do not wait for compression or storage."""

import contextlib
import shutil
import tempfile
from collections.abc import Callable, Iterator
from typing import IO

from onggi_worker.snapshots.entries import CHUNK_BYTES

MEMORY_BYTES = 16 * 2**20
# This exceeds the local runtime's default disk reserve, inside which a growing workspace is
# stopped.
LEAVE_FREE_BYTES = 2 * 2**30


@contextlib.contextmanager
def spooling(home: bytes, write: Callable[[bytes], object]) -> Iterator[Callable[[bytes], None]]:
    """Yields a `write` that is deferred until the block ends, as far as memory and disk allow."""
    spool = _Spool(home, write)
    try:
        yield spool.add
        spool.drain()
    finally:
        if spool.file:
            spool.file.close()


class _Spool:
    def __init__(self, home: bytes, write: Callable[[bytes], object]) -> None:
        self._home, self._write = home, write
        self._held = bytearray()
        self.file: IO[bytes] | None = None  # The file has no name, so no walk finds it.

    def add(self, data: bytes) -> None:
        self._held += data
        if len(self._held) > MEMORY_BYTES:
            with contextlib.suppress(OSError):
                self._spill()
            if self._held:
                self.drain()

    def _spill(self) -> None:
        while self._held and shutil.disk_usage(self._home).free > LEAVE_FREE_BYTES:
            self.file = self.file or tempfile.TemporaryFile(buffering=0, dir=self._home)  # noqa: SIM115
            del self._held[: self.file.write(self._held)]

    def drain(self) -> None:
        if self.file:
            self.file.seek(0)
            while chunk := self.file.read(CHUNK_BYTES):
                self._write(chunk)
            self.file.seek(0)
            self.file.truncate()
        self._write(bytes(self._held))
        self._held.clear()
