"""Records what the next worker needs to rebuild a session's screen.

The journal is a memory file that the keeper holds. It contains the size, a repaint, and then the
raw output since. When it grows long, it restarts from a repaint without the scrollback, which keeps
floods of output cheap.
"""

import contextlib
import os
import struct

from onggi_common.screen.sizes import Size
from onggi_common.system.memory_files import memory_file

_HEADER = struct.Struct("!HH")
_MAX_OUTPUT_BYTES = 2 * 2**20


class ScreenJournal:
    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor
        self._appended = 0

    @classmethod
    def create(cls, size: Size) -> "ScreenJournal":
        journal = cls(memory_file("journal"))
        journal.restart(size, b"")
        return journal

    @property
    def full(self) -> bool:
        return self._appended > _MAX_OUTPUT_BYTES

    def append(self, output: bytes) -> None:
        self._appended += len(output)
        with contextlib.suppress(OSError):  # If memory is short, the live screen matters more.
            os.write(self.descriptor, output)

    def restart(self, size: Size, repaint: bytes) -> None:
        os.lseek(self.descriptor, 0, os.SEEK_SET)
        os.ftruncate(self.descriptor, 0)
        self.append(_HEADER.pack(*size) + repaint)
        self._appended = 0

    def take(self) -> tuple[Size, bytes]:
        """Reads and empties the journal, so output that crashes the emulator does so only once."""
        content = os.pread(self.descriptor, os.fstat(self.descriptor).st_size, 0)
        size = Size(*_HEADER.unpack_from(content)) if len(content) >= _HEADER.size else Size(80, 24)
        self.restart(size, b"")
        return size, content[_HEADER.size :]

    def close(self) -> None:
        os.close(self.descriptor)
