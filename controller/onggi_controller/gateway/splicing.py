"""Moves a stream from one socket to another inside the kernel, through a pipe. Linux only.

Nothing more is read until the pipe is empty again, so a slow reader holds its writer back.
"""

import asyncio
import contextlib
import os
import socket

_MOST_BYTES = 2**20


async def splice(source: socket.socket, sink: socket.socket) -> None:
    """Until the source ends. Both are non-blocking, and belong to no transport."""
    flow = _Flow(source.fileno(), sink.fileno())
    with contextlib.closing(flow):
        await flow.ended.wait()


class _Flow:
    def __init__(self, source: int, sink: int) -> None:
        self.ended = asyncio.Event()
        self._source, self._sink = source, sink
        self._outlet, self._inlet = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        self._held = 0
        self._loop = asyncio.get_running_loop()
        self._loop.add_reader(source, self._fill)

    def close(self) -> None:
        self._end()
        os.close(self._outlet)
        os.close(self._inlet)

    def _fill(self) -> None:
        try:
            self._held = os.splice(self._source, self._inlet, _MOST_BYTES)
        except BlockingIOError:
            return
        except OSError:
            self._held = 0
        if not self._held:
            self._end()
        elif self._is_stuck():
            self._loop.remove_reader(self._source)
            self._loop.add_writer(self._sink, self._resume)

    def _resume(self) -> None:
        if not (self._is_stuck() or self.ended.is_set()):
            self._loop.remove_writer(self._sink)
            self._loop.add_reader(self._source, self._fill)

    def _is_stuck(self) -> bool:
        """Empties the pipe as far as the sink allows."""
        try:
            while self._held:
                self._held -= os.splice(self._outlet, self._sink, self._held)
        except BlockingIOError:
            return True
        except OSError:
            self._end()
        return False

    def _end(self) -> None:
        self._loop.remove_reader(self._source)
        self._loop.remove_writer(self._sink)
        self.ended.set()
