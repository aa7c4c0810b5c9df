"""Calls a function for as long as a socket is ready, through one epoll that the event loop watches.

The loop's own `add_reader` is not enough for a stream: after a reset, libuv calls back once and
never again, though data may still be unread. The loop's transports work, but they cost more than
everything else in a new connection.
"""

import asyncio
import functools
import select
from collections.abc import Callable


class Poller:
    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._epoll = select.epoll()
        self._callbacks: dict[int, Callable[[int], None]] = {}
        loop.add_reader(self._epoll.fileno(), self._dispatch)

    def watch(self, descriptor: int, events: int, callback: Callable[[int], None]) -> None:
        """Replaces the events that are watched on the descriptor. With none, stops watching."""
        if events:
            change = self._epoll.modify if descriptor in self._callbacks else self._epoll.register
            change(descriptor, events)
            self._callbacks[descriptor] = callback
        else:
            self.forget(descriptor)

    def forget(self, descriptor: int) -> None:
        """Call this before closing the descriptor."""
        if self._callbacks.pop(descriptor, None):
            self._epoll.unregister(descriptor)

    def _dispatch(self) -> None:
        for descriptor, events in self._epoll.poll(0, 64):
            if callback := self._callbacks.get(descriptor):
                callback(events)


poller_of = functools.lru_cache(maxsize=1)(Poller)
