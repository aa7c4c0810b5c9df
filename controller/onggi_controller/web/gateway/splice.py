"""Moves a stream from one socket to another inside the kernel, through a pipe. Linux only.

Nothing more is read until the pipe is empty again, so a slow reader holds its writer back.
The loop watches an epoll of ours and not the sockets: after a reset, libuv calls back once and
never again, though data and the end are still unread.
"""

import asyncio
import contextlib
import os
import select
import socket

_MOST_BYTES = 2**20


async def splice(source: socket.socket, sink: socket.socket) -> None:
    """Until the source ends. Both are non-blocking, and belong to no transport."""
    with select.epoll() as epoll:
        flow = _Flow(source.fileno(), sink.fileno(), epoll)
        with contextlib.closing(flow):
            await flow.ended.wait()


class _Flow:
    def __init__(self, source: int, sink: int, epoll: select.epoll) -> None:
        self.ended = asyncio.Event()
        self._source, self._sink, self._epoll = source, sink, epoll
        epoll.register(source, select.EPOLLIN)
        self._outlet, self._inlet = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        self._held = 0
        self._loop = asyncio.get_running_loop()
        self._loop.add_reader(epoll.fileno(), self._move)

    def close(self) -> None:
        self._end()
        os.close(self._outlet)
        os.close(self._inlet)

    def _move(self) -> None:
        was_stuck = bool(self._held)
        try:
            if not was_stuck:
                self._held = os.splice(self._source, self._inlet, _MOST_BYTES)
                if not self._held:
                    self._end()
            while self._held:
                self._held -= os.splice(self._outlet, self._sink, self._held)
        except BlockingIOError:
            pass
        except OSError:
            self._end()
        if self._held and not was_stuck:
            self._epoll.unregister(self._source)
            self._epoll.register(self._sink, select.EPOLLOUT)
        elif was_stuck and not self._held:
            self._epoll.unregister(self._sink)
            self._epoll.register(self._source, select.EPOLLIN)

    def _end(self) -> None:
        self._loop.remove_reader(self._epoll.fileno())
        self.ended.set()
