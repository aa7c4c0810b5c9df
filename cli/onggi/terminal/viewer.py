"""Shows a workspace's tabs under a one-line bar until the user leaves or the only program ends.

A session's output goes to an emulator here, and the user's terminal is painted from that, so a
sandbox's bytes never reach it.
"""

import asyncio
import functools
import os
import selectors
import signal
import time
from typing import Any, NamedTuple

from onggi.errors import UsageError
from onggi.state.config import Keys, key_label
from onggi.terminal import startup_status, takeover
from onggi.terminal.approvals import Approvals
from onggi.terminal.attachment import Attachment
from onggi.terminal.bar import Label, question_bar, tab_bar
from onggi.terminal.clipboard import copy_sequence
from onggi.terminal.controls import Controls
from onggi.terminal.frame_rate import Pacer
from onggi.terminal.input_modes import WHEEL, InputModes
from onggi.terminal.keyboard import Keyboard
from onggi.terminal.keys import Event, KeyReader, Signal
from onggi.terminal.modals import Scrollback
from onggi.terminal.painter import Painter, session_size
from onggi.terminal.tab import Tab
from onggi.terminal.tabs import Tabs

_NOTICE_SECONDS = 4
# The bar does not say "connecting" for a link that connects faster than this.
_QUIET_SECONDS = 0.5
_UNWINDING_SECONDS = 2
_SLEEP_CHECK_SECONDS, _SHORTEST_SLEEP_SECONDS = 1, 3
_SYNCHRONIZED_OUTPUT = 2026
_CONTROLS = dict.fromkeys({*range(0x20), *range(0x7F, 0xA0)} - {ord("\n")})
# Nearly every frame has the same bar as the frame before it.
_tab_bar = functools.lru_cache(maxsize=1)(tab_bar)


class Ending(NamedTuple):
    """Describes the tab that was active when the viewer ended."""

    session: str
    running: bool
    # This is None if the session still runs, was closed, or ended with its sandbox.
    exit_code: int | None
    has_other_tabs: bool = False


def view(attachment: Attachment, session: str, keys: Keys, notice: str = "") -> Ending:
    """The bar shows `notice` at first."""
    if not (os.isatty(takeover.INPUT) and os.isatty(takeover.OUTPUT)):
        raise UsageError("Attaching needs a terminal. To run a command, use `onggi exec`.")
    painter = Painter(takeover.window_size())

    async def run() -> Tabs:
        viewer = _Viewer(attachment, session, keys, painter)
        if notice:
            viewer.say(notice)
        return await viewer.run()

    # kqueue, the default on macOS, cannot watch every kind of terminal.
    loop = asyncio.SelectorEventLoop(selectors.SelectSelector())
    with takeover.taken_over(painter.undo), asyncio.Runner(loop_factory=lambda: loop) as runner:
        try:
            tabs = runner.run(run())
        except KeyboardInterrupt:
            # A hang-up can interrupt a task just as it is woken, and the runner would then wait for
            # that task for ever. A second interrupt ends the wait.
            loop.call_later(_UNWINDING_SECONDS, signal.default_int_handler, signal.SIGINT, None)
            raise
    tab = tabs.active
    if tab.closing or tab not in tabs.all:
        return Ending(tab.name, running=False, exit_code=None)
    if tab.ended and (text := tab.screen.text().translate(_CONTROLS).strip("\n")):
        takeover.write(text + "\n")
    return Ending(tab.name, not tab.ended, tab.exit_code, len(tabs.all) > 1)


def _label(tab: Tab, asleep: bool) -> Label:
    state = "stopped" if tab.exit_code is None else f"exit {tab.exit_code}"
    state = "closing" if tab.closing else state if tab.ended else ""
    lost = tab.outage is not None and not asleep
    return Label(tab.name, tab.in_view, tab.unseen, lost, state, failed=bool(tab.exit_code))


class _Viewer:
    def __init__(self, attachment: Attachment, session: str, keys: Keys, painter: Painter) -> None:
        self._attachment = attachment
        self._keys = keys
        self._painter = painter
        self._loop = asyncio.get_running_loop()
        self._finished: asyncio.Future[None] = self._loop.create_future()
        self._pacer = Pacer(self._paint)
        self._tabs = Tabs(attachment, self, session, session_size(painter.window))
        self._approvals = Approvals(attachment, self.say, self._pacer.request, self.rang)
        self._controls = Controls(
            self._tabs, painter, keys, self.say, self._approvals, attachment.read_only
        )
        self._reader = KeyReader(keys)
        self._keyboard = Keyboard(self._reader, self._handle)
        self._notice, self._notice_until, self._quiet_until = "", 0.0, 0.0
        self._bell = False
        self._copy: bytes | None = None
        self._was_lost = True

    async def run(self) -> Tabs:
        self._loop.set_exception_handler(self._fail)
        self._loop.add_signal_handler(signal.SIGWINCH, self._follow_window)
        self._tabs.start()
        self._follow_window()
        self.switched()
        watch = asyncio.create_task(self._reconnect_after_sleep())
        self._approvals.start()
        try:
            await self._finished
            await self._approvals.flush()
            await self._tabs.flush()
            return self._tabs
        finally:
            watch.cancel()
            self.finish()

    def _fail(self, _loop: object, context: dict[str, Any]) -> None:
        """An error in a callback ends the viewer, and is not printed over a frozen screen."""
        if "handle" in context:
            self.finish(context["exception"])

    async def _reconnect_after_sleep(self) -> None:
        """While the laptop sleeps, the server drops the link, but the socket here still looks open.

        A sleep shows in the clocks: the wall clock runs on, while the monotonic one stands still.
        """
        while True:
            before = time.time() - time.monotonic()
            await asyncio.sleep(_SLEEP_CHECK_SECONDS)
            slept = time.time() - time.monotonic() - before > _SHORTEST_SLEEP_SECONDS
            if slept and (link := self._tabs.active.link):
                link.reconnect()

    # These methods are the `TabsListener`.

    def finish(self, error: BaseException | None = None) -> None:
        self._keyboard.close()
        if self._finished.done():
            return
        if error:
            self._finished.set_exception(error)
        else:
            self._finished.set_result(None)

    def say(self, text: str) -> None:
        self._notice, self._notice_until = text, self._loop.time() + _NOTICE_SECONDS
        self._loop.call_at(self._notice_until, self._pacer.request)
        self._pacer.request()

    def switched(self) -> None:
        self._controls.page = None
        self._quiet_until = self._loop.time() + _QUIET_SECONDS
        self._loop.call_at(self._quiet_until, self._pacer.request)
        self._pacer.request()

    def changed(self, tab: Tab) -> None:
        if tab.unseen:
            self._tabs.release(tab)
        self._was_lost |= tab.outage is not None
        self._pacer.request(mid_frame=tab.in_view and tab.screen.mode(_SYNCHRONIZED_OUTPUT))

    def repainted(self, tab: Tab) -> None:
        page = self._controls.page
        if tab.in_view and isinstance(page, Scrollback) and not page.complete:
            page.load()
        if self._was_lost:  # Reaching the server may have printed a note.
            self._was_lost = False
            self._painter.start_over(self._painter.window)
        self._pacer.request()

    def rang(self) -> None:
        self._bell = True

    def copied(self, tab: Tab, text: bytes) -> None:
        # A read-only viewer did not ask for the copy.
        if tab.in_view and not self._attachment.read_only:
            self._copy = text

    # The keyboard.

    def _handle(self, events: list[Event]) -> None:
        if self._finished.done():
            return
        if leaving := Signal.LEAVE in events:
            events = events[: events.index(Signal.LEAVE)]
        self._notice_until = 0.0
        if not self._attachment.asleep:
            self._controls.handle(events)
        elif events:  # The keys are not sent, as the screen that they were typed at is gone.
            self._tabs.wake()
        self._pacer.expect_echo(mid_frame=self._tabs.active.screen.mode(_SYNCHRONIZED_OUTPUT))
        if leaving:
            self.finish()

    # The window.

    def _follow_window(self) -> None:
        self._painter.start_over(takeover.window_size())
        self._tabs.resize(size := session_size(self._painter.window))
        if self._controls.page:
            self._controls.page.resize(size)
        self._pacer.request()

    def _paint(self) -> None:
        if self._finished.done():
            return
        extras, self._bell = "\a" * self._bell, False
        if self._copy is not None:
            (sequence, notice), self._copy = copy_sequence(self._copy), None
            extras += sequence
            self.say(notice)
        tab, page = self._tabs.active, self._controls.page
        if isinstance(page, Scrollback):
            modes = WHEEL
        elif (
            page
            or self._attachment.read_only
            or self._attachment.asleep
            or (tab.ended and not tab.link)
        ):
            modes = InputModes()
        else:
            modes = InputModes.of(tab.screen)
        try:
            takeover.write(self._painter.frame((page or tab).screen, self._bar(), modes) + extras)
        except OSError:
            self.finish()

    def _bar(self) -> str:
        cols, tab = self._painter.window.cols, self._tabs.active
        if question := self._controls.question:
            self._approvals.cover()
            return question_bar(question.text, question.answers, cols)
        if asked := self._approvals.bar(cols):
            return asked
        alerts = {
            "link lost, reconnecting": tab.outage is not None and not self._attachment.asleep,
            "input discarded": tab.encoder.discarded,
        }
        alert = " · ".join(text for text, applies in alerts.items() if applies)
        status, hints = self._status(tab)
        return _tab_bar(
            self._attachment.workspace.name,
            tuple(_label(each, self._attachment.asleep) for each in self._tabs.all),
            cols,
            status=" · ".join(filter(None, (alert, status))),
            alert=bool(alert),
            hints=tuple(hints),
        )

    def _status(self, tab: Tab) -> tuple[str, list[str]]:
        """Gives the status, which always shows, and its hints, with the least needed first."""
        prefix, page, now = key_label(self._keys.prefix), self._controls.page, self._loop.time()
        hints = [f"{prefix} ? help", f"{key_label(self._keys.leave)} leaves"]
        if self._attachment.asleep and now >= self._notice_until:
            asleep = "waking" if self._tabs.waking else "hibernated; any key wakes it"
            return asleep, hints[-1:]
        if self._reader.awaits_command:
            editing = [] if self._attachment.read_only else ["c new", "x close"]
            return prefix, [*editing, "n/p move", "[ scroll", "? help"]
        if isinstance(page, Scrollback):
            return page.status, ["arrows, PgUp, PgDn", "q returns"]
        if page:
            return "help", ["any key returns"]
        if now < self._notice_until:
            return self._notice, hints
        if tab.outage:
            return "", [tab.outage, hints[-1]]
        if tab.failure:
            return "the session is gone" if tab.ended else str(tab.failure), hints
        if tab.connecting and now >= self._quiet_until:
            return "connecting", hints
        if self._attachment.read_only:
            return "read-only", hints
        status = startup_status.words(self._attachment.workspace, retry=f"{prefix} r")
        return status, [f"{prefix} x closes", hints[-1]] if tab.ended else hints
