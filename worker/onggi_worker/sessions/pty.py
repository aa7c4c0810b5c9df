"""The master side of a session's terminal, which never blocks in either direction."""

import asyncio
import contextlib
import fcntl
import os
import struct
import termios
from collections.abc import Callable

from onggi_common.screen.sizes import CELL_HEIGHT, CELL_WIDTH, Size

_READ_BYTES = 2**16
# This many reads empty the kernel's buffer, yet end even if a leftover program keeps writing.
_LAST_READS = 16
_QUEUED_INPUT_BYTES = 2**20
_IUTF8 = 0o40000


def open_terminal(size: Size) -> tuple[int, int]:
    master, slave = os.openpty()
    attributes = termios.tcgetattr(slave)
    attributes[0] |= _IUTF8
    termios.tcsetattr(slave, termios.TCSANOW, attributes)
    _set_size(master, size)
    return master, slave


def _set_size(master: int, size: Size) -> None:
    pixels = size.cols * CELL_WIDTH, size.rows * CELL_HEIGHT
    fcntl.ioctl(master, termios.TIOCSWINSZ, struct.pack("HHHH", size.rows, size.cols, *pixels))


class Pty:
    def __init__(self, master: int, on_output: Callable[[bytes], None]) -> None:
        self._master = master
        self._on_output = on_output
        self._input = bytearray()
        self._loop = asyncio.get_running_loop()
        # This is cleared while the program has too much unread input.
        self.has_room = asyncio.Event()
        self.has_room.set()
        os.set_blocking(master, False)
        self._loop.add_reader(master, self._read)

    def _read(self) -> bool:
        output = b""
        # The kernel returns 4 KiB at a time, so read all that is available, without waiting.
        with contextlib.suppress(OSError):
            while len(output) < _READ_BYTES and (piece := os.read(self._master, _READ_BYTES)):
                output += piece
        if output:
            self._on_output(output)
        return bool(output)

    def write(self, data: bytes) -> None:
        was_idle = not self._input
        self._input += data
        if was_idle:
            self._flush()
            if self._input:
                self._loop.add_writer(self._master, self._resume)
        if len(self._input) > _QUEUED_INPUT_BYTES:
            self.has_room.clear()

    def _flush(self) -> None:
        try:
            del self._input[: os.write(self._master, self._input)]
        except BlockingIOError:
            pass
        except OSError:
            self._input.clear()

    def _resume(self) -> None:
        self._flush()
        if len(self._input) <= _QUEUED_INPUT_BYTES:
            self.has_room.set()
        if not self._input:
            self._loop.remove_writer(self._master)

    def reads_keys(self) -> bool:
        """Whether the program takes each key as it is typed, as one that draws a screen does."""
        return not termios.tcgetattr(self._master)[3] & termios.ICANON

    def resize(self, size: Size) -> None:
        _set_size(self._master, size)

    def close(self) -> None:
        """Delivers the remaining output, and closes the terminal."""
        for _ in range(_LAST_READS):
            if not self._read():
                break
        self._loop.remove_reader(self._master)
        self._loop.remove_writer(self._master)
        os.close(self._master)
        self.has_room.set()
