"""The queue of output for one viewer of a session.

The queue is bounded. If a viewer falls behind, its queue is dropped and it gets a repaint when it
reads again, so it never slows the program or another viewer. Those repaints leave out the
scrollback, which follows once the output pauses.
"""

import asyncio
from typing import TYPE_CHECKING

from onggi_common.channel.calls import Channel
from onggi_common.channel.framing import Message

if TYPE_CHECKING:
    from onggi_common.screen.emulator import Screen

_QUEUE_BYTES = 2**20
_FRAME_BYTES = 2**17
_PAUSE_SECONDS = 0.5


class Outbox:
    def __init__(self, channel: Channel, screen: "Screen", *, exclusive: bool) -> None:
        self.exclusive = exclusive
        self._channel = channel
        self._screen = screen
        self._size: tuple[int, int] | None = None
        self._queue = bytearray()
        self._stale = False
        self._lacks_scrollback = False
        self._last_message: Message | None = None
        self._wake = asyncio.Event()

    def add(self, output: bytes) -> None:
        if len(self._queue) > _QUEUE_BYTES:
            self.resync()
        if not self._stale:
            self._queue += output
            self._wake.set()

    def resync(self) -> None:
        self._queue.clear()
        self._stale = True
        self._wake.set()

    def finish(self, message: Message) -> None:
        self._last_message = message
        self._wake.set()

    async def deliver(self) -> None:
        """Runs until the last message has been sent."""
        await self._repaint(scrollback=True)
        while True:
            self._wake.clear()
            if self._stale:
                await self._repaint(scrollback=self._last_message is not None)
            elif self._queue:
                output = bytes(self._queue)
                self._queue.clear()
                await self._send(output)
            elif self._lacks_scrollback:
                if self._last_message or await self._paused():
                    await self._repaint(scrollback=True)
            elif self._last_message:
                await self._channel.send(self._last_message)
                return
            else:
                await self._wake.wait()

    async def _paused(self) -> bool:
        try:
            async with asyncio.timeout(_PAUSE_SECONDS):
                await self._wake.wait()
        except TimeoutError:
            return True
        return False

    async def _repaint(self, *, scrollback: bool) -> None:
        # Do not await before taking the repaint: output queued from here on must follow it exactly.
        self._queue.clear()
        self._stale, self._lacks_scrollback = False, not scrollback
        size, picture = self._screen.size, self._screen.repaint(scrollback=scrollback)
        if size != self._size:
            self._size = size
            await self._channel.send({"type": "size", "cols": size.cols, "rows": size.rows})
        await self._send(picture)

    async def _send(self, output: bytes) -> None:
        for start in range(0, len(output), _FRAME_BYTES):
            await self._channel.send(output[start : start + _FRAME_BYTES])
