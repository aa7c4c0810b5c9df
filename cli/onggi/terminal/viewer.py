"""Shows one session under a one-line bar until the user leaves or the program ends.

The session's output goes to an emulator here, and the user's terminal is painted from that, so a
sandbox's bytes never reach it.
"""

import asyncio
import os
import selectors
import signal
from collections.abc import Callable
from typing import Any

from onggi.access import Access
from onggi.errors import UsageError
from onggi.terminal import keys, takeover
from onggi.terminal.input_modes import BRACKETED_PASTE, mouse_report
from onggi.terminal.keys import Event, KeyReader, Mouse, Signal
from onggi.terminal.link import Link
from onggi.terminal.pacing import Pacer
from onggi.terminal.painting import Painter, bar
from onggi_common.screen.emulator import Screen
from onggi_common.screen.sizes import Size, clamped

_ESCAPE_SECONDS = 0.02
_SYNCHRONIZED_OUTPUT = 2026
_CONTROLS = dict.fromkeys({*range(0x20), *range(0x7F, 0xA0)} - {ord("\n")})


def view(access: Callable[[], Access], session: str, *, title: str, read_only: bool) -> int | None:
    """Gives the program's exit status, or None if the user left it running."""
    if not (os.isatty(takeover.INPUT) and os.isatty(takeover.OUTPUT)):
        raise UsageError("Attaching needs a terminal. To run a command, use `onggi exec`.")
    painter = Painter(takeover.window_size())
    screen = Screen(session_size(painter.window))

    async def run() -> int | None:
        return await _Viewer(access, session, title, read_only, screen, painter).run()

    # kqueue, the default on macOS, cannot watch every kind of terminal.
    loop = asyncio.SelectorEventLoop(selectors.SelectSelector())
    with takeover.taken_over(painter.undo), asyncio.Runner(loop_factory=lambda: loop) as runner:
        code = runner.run(run())
    if code is not None and (text := screen.text().translate(_CONTROLS).strip("\n")):
        takeover.write(text + "\n")
    return code


def session_size(window: Size) -> Size:
    """What is left of a window for the session, under the bar."""
    return clamped(window.cols, window.rows - 1)


class _Viewer:
    def __init__(
        self,
        access: Callable[[], Access],
        session: str,
        title: str,
        read_only: bool,
        screen: Screen,
        painter: Painter,
    ) -> None:
        self._name = f"{title} · {session}"
        self._read_only = read_only
        self._screen = screen
        self._painter = painter
        self._loop = asyncio.get_running_loop()
        self._link = Link(access, session, read_only, self)
        self._pacer = Pacer(self._paint)
        self._keys = KeyReader()
        self._escape_timer: asyncio.TimerHandle | None = None
        self._left: asyncio.Future[None] = self._loop.create_future()
        self._connecting = True
        self._outage: str | None = None
        self._discarded = False
        self._bell = False
        self._pasting = self._paste_is_bracketed = self._paste_is_cut = False
        screen.on_bell(self._ring)

    async def run(self) -> int | None:
        self._loop.set_exception_handler(self._fail)
        self._loop.add_signal_handler(signal.SIGWINCH, self._follow_window)
        self._loop.add_reader(takeover.INPUT, self._read_input)
        self._follow_window()
        link = asyncio.create_task(self._link.run())
        try:
            endings: list[asyncio.Future[Any]] = [link, self._left]
            await asyncio.wait(endings, return_when=asyncio.FIRST_COMPLETED)
            if link.done():
                return link.result()
            await self._link.flush()
            return self._left.result()
        finally:
            self._loop.remove_reader(takeover.INPUT)
            link.cancel()
            self._pacer.cancel()

    def _fail(self, _loop: object, context: dict[str, Any]) -> None:
        """An error in a callback ends the viewer, and is not printed over a frozen screen."""
        if "handle" in context and not self._left.done():
            self._left.set_exception(context["exception"])

    def _leave(self) -> None:
        self._loop.remove_reader(takeover.INPUT)
        if not self._left.done():
            self._left.set_result(None)

    # What the link tells us.

    def connected(self) -> None:
        self._connecting, self._outage = False, None
        # Getting access may have printed a note.
        self._painter.start_over(self._painter.window)
        self._pacer.request()

    def lost(self, reason: str) -> None:
        self._outage = reason
        self._paste_is_cut = self._pasting
        self._pacer.request()

    def resized(self, size: Size) -> None:
        self._screen.resize(size)

    def output(self, data: bytes) -> None:
        self._screen.feed(data)
        self._pacer.request(mid_frame=self._screen.mode(_SYNCHRONIZED_OUTPUT))

    # The window.

    def _follow_window(self) -> None:
        self._painter.start_over(takeover.window_size())
        self._link.resize(session_size(self._painter.window))
        self._pacer.request()

    def _ring(self) -> None:
        self._bell = True

    def _paint(self) -> None:
        alert = self._outage is not None or self._discarded
        name = f"{self._name} · {self._outage}" if self._outage else self._name
        top_line = bar(name, self._hint(), self._painter.window.cols, alert=alert)
        frame = self._painter.frame(self._screen, top_line, mirror_modes=not self._read_only)
        bell, self._bell = "\a" * self._bell, False
        try:
            takeover.write(frame + bell)
        except OSError:
            self._leave()

    def _hint(self) -> str:
        notes = {
            "link lost, reconnecting": self._outage is not None,
            "connecting": self._connecting and self._outage is None,
            "input discarded": self._discarded,
            "read-only": self._read_only,
            "Ctrl+D leaves": True,
        }
        return " · ".join(note for note, applies in notes.items() if applies)

    # The keyboard.

    def _read_input(self) -> None:
        try:
            data = os.read(takeover.INPUT, 2**16)
        except BlockingIOError:
            return
        except OSError:
            data = b""
        if not data:
            self._leave()
            return
        if self._escape_timer:
            self._escape_timer.cancel()
        self._handle(self._keys.feed(data))
        if self._keys.undecided:
            self._escape_timer = self._loop.call_later(
                _ESCAPE_SECONDS, lambda: self._handle(self._keys.flush())
            )

    def _handle(self, events: list[Event]) -> None:
        if leaving := Signal.LEAVE in events:
            events = events[: events.index(Signal.LEAVE)]
        if not self._read_only and (data := b"".join(map(self._encode, events))):
            discarded = not self._link.send(data)
            self._paste_is_cut |= discarded and self._pasting
            self._note_discarded(discarded or self._paste_is_cut)
            self._pacer.expect_echo()
        if leaving:
            self._leave()

    def _note_discarded(self, discarded: bool) -> None:
        """The note stays up after the link is back, until a key gets through."""
        if discarded != self._discarded:
            self._discarded = discarded
            self._pacer.request()

    def _encode(self, event: Event) -> bytes:
        if isinstance(event, Mouse):
            return mouse_report(event, self._screen, self._painter.top)
        if isinstance(event, bytes):
            # The rest of a paste that lost its start would run as typed commands.
            return b"" if self._paste_is_cut else event
        self._pasting, self._paste_is_cut = event is Signal.PASTE_START, False
        if self._pasting:
            self._paste_is_bracketed = self._screen.mode(BRACKETED_PASTE) and self._outage is None
        marker = keys.PASTE_START if self._pasting else keys.PASTE_END
        return marker if self._paste_is_bracketed else b""
