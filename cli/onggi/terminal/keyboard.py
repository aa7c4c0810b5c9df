"""Reads the user's terminal, and passes on what was typed as events."""

import asyncio
import os
from collections.abc import Callable

from onggi.terminal import takeover
from onggi.terminal.keys import Event, KeyReader, Signal

_ESCAPE_SECONDS = 0.02


class Keyboard:
    def __init__(self, reader: KeyReader, handle: Callable[[list[Event]], None]) -> None:
        self._reader = reader
        self._handle = handle
        self._loop = asyncio.get_running_loop()
        self._escape_timer: asyncio.TimerHandle | None = None
        self._loop.add_reader(takeover.INPUT, self._read)

    def close(self) -> None:
        self._loop.remove_reader(takeover.INPUT)

    def _read(self) -> None:
        try:
            data = os.read(takeover.INPUT, 2**16)
        except BlockingIOError:
            return
        except OSError:
            data = b""
        if self._escape_timer:
            self._escape_timer.cancel()
        self._handle(self._reader.feed(data) if data else [Signal.LEAVE])
        if self._reader.undecided:
            self._escape_timer = self._loop.call_later(
                _ESCAPE_SECONDS, lambda: self._handle(self._reader.flush())
            )
