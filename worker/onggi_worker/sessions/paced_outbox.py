"""The outbox of a viewer that acknowledges what it has shown, so a flood cannot pile up in transit.

Only about a tenth of a second of output is ever in the network's buffers. The rest waits here,
where a keystroke can make us skip it. Each repaint is sent between the messages `size` and
`painted`, and includes the scrollback only if the viewer asks for it or the program has ended.
"""

import collections
import math
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from onggi_common.channel.calls import Channel
from onggi_common.channel.framing import Message
from onggi_worker.sessions.outbox import Outbox

if TYPE_CHECKING:
    from onggi_common.screen.emulator import Screen

_SMALLEST_WINDOW, _FIRST_WINDOW, _LARGEST_WINDOW = 2**13, 2**14, 2**19
_QUEUEING_SECONDS = 0.1
# For this long after a keystroke, we skip a backlog so that the user sees the key's effect.
_HURRY_SECONDS = 2
_COPY = b"\x1b]52;"


class Window:
    """A congestion window: how many bytes may be in transit. It grows until they start to queue."""

    def __init__(self) -> None:
        self.size = _FIRST_WINDOW
        self._sent = self._shown = 0
        self._fastest = math.inf
        self._in_transit: collections.deque[tuple[int, float]] = collections.deque(maxlen=1024)

    @property
    def full(self) -> bool:
        return self._sent - self._shown >= self.size

    def note_sent(self, count: int, now: float) -> None:
        self._sent += count
        self._in_transit.append((self._sent, now))

    def note_shown(self, total: int, now: float) -> None:
        in_use = self._sent - self._shown >= self.size // 2
        while self._in_transit and self._in_transit[0][0] <= total:
            end, sent_at = self._in_transit.popleft()
            count, self._shown = end - self._shown, end
            self._fastest = min(self._fastest, now - sent_at)
            if now - sent_at > self._fastest + _QUEUEING_SECONDS:
                self.size = max(self.size - count // 2, _SMALLEST_WINDOW)
            elif in_use:
                self.size = min(self.size + count, _LARGEST_WINDOW)


class PacedOutbox(Outbox):
    def __init__(self, channel: Channel, screen: "Screen", acks_arrive: Callable[[], bool]) -> None:
        """`acks_arrive` is false while acknowledgements wait behind the program's unread input."""
        super().__init__(channel, screen, exclusive=False)
        self._acks_arrive = acks_arrive
        self._window = Window()
        self._typed_at = -math.inf
        self._wants_scrollback = self._change_pending = False
        self._stale = True

    def on_input(self, item: bytes | Message) -> None:
        match item:
            case bytes():
                self._typed_at = time.monotonic()
                self._skip_if_awaited()
            case {"type": "shown", "bytes": int(total)}:
                self._window.note_shown(total, time.monotonic())
            case {"type": "scrollback"}:
                self._wants_scrollback = True
        self._wake.set()

    def add(self, output: bytes) -> None:
        super().add(output)
        if _COPY in output:
            # A clipboard write is long and follows a key, like a flood, but a repaint cannot
            # replace it.
            self._typed_at = -math.inf
        self._skip_if_awaited()
        self._wake.set()

    def notify_of_change(self) -> None:
        self._change_pending = True
        self._wake.set()

    def _skip_if_awaited(self) -> None:
        behind = self._window.full and len(self._queue) > 2 * self._window.size
        if behind and time.monotonic() < self._typed_at + _HURRY_SECONDS:
            self.resync()

    async def deliver(self) -> None:
        while True:
            await self._wait_for_window()
            self._wake.clear()
            if self._change_pending:
                self._change_pending = False
                await self._channel.send({"type": "changed"})
            elif self._wants_scrollback:
                self._wants_scrollback = False
                await self._repaint(scrollback=True)
            elif self._stale:
                await self._repaint(scrollback=False)
            elif self._queue:
                await self._send_frame(self._queue)
            elif not self._last_message:
                await self._wake.wait()
            elif self._lacks_scrollback:
                await self._repaint(scrollback=True)
            else:
                await self._channel.send(self._last_message)
                return

    async def _wait_for_window(self) -> None:
        while self._window.full and self._acks_arrive():
            self._wake.clear()
            await self._wake.wait()

    async def _repaint(self, *, scrollback: bool) -> None:
        # Do not await before taking the repaint: output queued from here on must follow it exactly.
        self._queue.clear()
        self._stale, self._lacks_scrollback = False, not scrollback
        size, picture = self._screen.size, bytearray(self._screen.repaint(scrollback=scrollback))
        typed_at = self._typed_at
        await self._channel.send({"type": "size", "cols": size.cols, "rows": size.rows})
        while picture:
            await self._wait_for_window()
            if scrollback and self._typed_at > typed_at and not self._last_message:
                self.resync()  # The user has typed, and is waiting for the program's answer.
                return
            await self._send_frame(picture)
        await self._channel.send({"type": "painted", "scrollback": scrollback})

    async def _send_frame(self, source: bytearray) -> None:
        frame = bytes(source[: self._window.size // 4])
        del source[: len(frame)]
        self._window.note_sent(len(frame), time.monotonic())
        await self._channel.send(frame)
