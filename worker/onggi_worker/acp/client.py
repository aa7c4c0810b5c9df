"""The queue of lines for the client that is attached to an ACP session.

No line may be dropped, even in a flood, since an agent replays its history that way. So a slow
client slows the agent. A client that reads nothing for a minute is disconnected, which lets the
turn continue.
"""

import asyncio
from collections import deque

from onggi_common.channel.calls import Channel
from onggi_common.channel.framing import Message
from onggi_common.channel.lines import PIECE_BYTES

_QUEUE_BYTES = 2**20
STALL_SECONDS = 60.0


class Client:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._queue: deque[bytes] = deque()
        self._queued_bytes = 0
        self._last_message: Message | None = None
        self._wake, self._room = asyncio.Event(), asyncio.Event()

    def add(self, line: bytes) -> None:
        self._queue.append(line + b"\n")
        self._queued_bytes += len(line) + 1
        self._wake.set()

    def finish(self, message: Message) -> None:
        self._last_message = self._last_message or message
        self._wake.set()
        self._room.set()

    async def wait_for_room(self) -> None:
        while self._queued_bytes > _QUEUE_BYTES and not self._last_message:
            self._room.clear()
            await self._room.wait()

    async def deliver(self) -> None:
        """Runs until the last message has been sent."""
        while self._queue or not self._last_message:
            if not self._queue:
                self._wake.clear()
                await self._wake.wait()
                continue
            line = self._queue.popleft()
            for start in range(0, len(line), PIECE_BYTES):
                await self._send(line[start : start + PIECE_BYTES])
            self._queued_bytes -= len(line)
            self._room.set()
        await self._send(self._last_message)

    async def _send(self, item: bytes | Message) -> None:
        try:
            async with asyncio.timeout(STALL_SECONDS):
                await self._channel.send(item)
        except TimeoutError:
            self._channel.writer.transport.abort()
            raise ConnectionResetError("the client stopped reading") from None
