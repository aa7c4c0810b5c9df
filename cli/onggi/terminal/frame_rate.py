"""Decides when to paint: usually at once, but at a bounded rate during a flood of output."""

import asyncio
from collections.abc import Callable

_FRAME_SECONDS = 1 / 60
_BURST_FRAMES = 4
_ECHO_SECONDS = 0.004
_LONGEST_HOLD_SECONDS = 0.2


class Pacer:
    def __init__(self, paint: Callable[[], None]) -> None:
        self._paint = paint
        self._loop = asyncio.get_running_loop()
        self._pending: asyncio.Handle | None = None
        self._due = 0.0
        # This is when the frames so far would have ended, had they come at the steady rate.
        self._paid_until = 0.0

    def expect_echo(self, *, mid_frame: bool = False) -> None:
        """Lifts the rate limit after a key, and waits briefly so that its echo shares a frame."""
        self._paid_until = 0.0
        self._paint_after(_LONGEST_HOLD_SECONDS if mid_frame else _ECHO_SECONDS)

    def request(self, *, mid_frame: bool = False) -> None:
        """Asks for a frame. With `mid_frame`, the program has said that it is still drawing."""
        self._paint_after(_LONGEST_HOLD_SECONDS * mid_frame)

    def _paint_after(self, seconds: float) -> None:
        now = self._loop.time()
        due = max(self._paid_until - _BURST_FRAMES * _FRAME_SECONDS, now + seconds)
        if self._pending and self._due <= due:
            return
        self.cancel()
        self._due = due
        if due > now:
            self._pending = self._loop.call_at(due, self._run)
        else:
            self._pending = self._loop.call_soon(self._run)

    def cancel(self) -> None:
        if self._pending:
            self._pending.cancel()
        self._pending = None

    def _run(self) -> None:
        self._pending = None
        self._paid_until = max(self._paid_until, self._loop.time()) + _FRAME_SECONDS
        self._paint()
