"""The row of tabs, kept in step with the workspace's sessions.

Only the active tab has a link, so the others cost no bandwidth and do not affect a session's size.
Their marks come from the workspace's listing, which is read when the active link reports a change.
A tab that goes out of view keeps its link until the next listing, so that no output is missed
between the link and the listing.
"""

import asyncio
import contextlib
import itertools
import time
from collections.abc import Coroutine
from datetime import datetime
from typing import Any, Protocol

from onggi.api.models import Session
from onggi.errors import OnggiError, UnreachableError
from onggi.terminal import startup_status
from onggi.terminal.attachment import SLEEPING, Attachment
from onggi.terminal.link import SessionGoneError, SessionLink
from onggi.terminal.tab import Tab, TabListener
from onggi_common.screen.sizes import Size

_LISTING_SECONDS = 1
_QUIET_TURNS = 60  # The listing is read after this many turns anyway, in case a report was missed.
# The server waits this long for the worker, and then answers with what it has stored.
_STALE_LISTING_SECONDS = 2
_LAST_INPUT_SECONDS, _LAST_CHANGE_SECONDS = 1, 5


class TabsListener(TabListener, Protocol):
    def switched(self) -> None: ...
    def say(self, text: str) -> None: ...
    def finish(self, error: BaseException | None = None) -> None: ...


class Tabs:
    def __init__(
        self, attachment: Attachment, listener: TabsListener, first: str, size: Size
    ) -> None:
        self._attachment = attachment
        self._listener = listener
        self._size = size
        names = dict.fromkeys([*(each.name for each in attachment.workspace.sessions), first])
        self.all = [self._existing(name) for name in names]
        self.active = self._previous = next(tab for tab in self.all if tab.name == first)
        # The viewer ends with this tab's program, if it is the only tab. This is the active tab,
        # unless that had already ended when the user chose it.
        self._followed: Tab | None = self.active
        self._tasks: set[asyncio.Task[None]] = set()
        self._changes: set[asyncio.Task[None]] = set()
        self._links: dict[Tab, asyncio.Task[None]] = {}
        self._releases: dict[Tab, asyncio.Task[None]] = {}
        self._listing_is_due = asyncio.Event()
        self.waking = False

    def start(self) -> None:
        for tab, session in zip(self.all, self._attachment.workspace.sessions, strict=False):
            self._update(tab, session)
        self._show(self.active)
        self._spawn(self._follow_listing())

    async def flush(self) -> None:
        """Gives what the user asked for a moment to arrive, before the viewer ends."""
        if self._changes:
            await asyncio.wait(self._changes, timeout=_LAST_CHANGE_SECONDS)
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_LAST_INPUT_SECONDS):
                for tab in list(self._links):
                    await tab.flush()

    def resize(self, size: Size) -> None:
        self._size = size
        if self.active.link:
            self.active.link.resize(size)

    def select(self, tab: Tab) -> None:
        if tab is not self.active:
            self.active.in_view, self.active.seen_until = False, None
            self._previous, self.active = self.active, tab
            self._followed = None if tab.ended else tab
            self._show(tab)
            self._listing_is_due.set()
            self._listener.switched()

    def step(self, by: int) -> None:
        self.select(self.all[(self.all.index(self.active) + by) % len(self.all)])

    def open_shell(self) -> None:
        names = itertools.chain(["shell"], (f"shell-{n}" for n in itertools.count(2)))
        taken = {tab.name for tab in self.all}
        tab = Tab(
            next(name for name in names if name not in taken), self._attachment, self._listener
        )
        self.all.append(tab)
        # The tab is selected at once, so that what is typed next goes to the new shell.
        self.select(tab)
        self._change(self._open(tab))

    def close(self, tab: Tab) -> None:
        tab.closing = True
        self._step_off(tab)
        self._change(self._close(tab))

    def retry_startup(self) -> None:
        self._change(self._retry_startup())

    async def _retry_startup(self) -> None:
        try:
            await self._attachment.retry_startup(self._size)
        except OnggiError as error:
            self._listener.say(f"cannot try again: {error}")
        self._listing_is_due.set()

    def wake(self) -> None:
        if not self.waking:
            self.waking = True
            self._spawn(self._wake())

    async def _wake(self) -> None:
        try:
            await self._attachment.wake()
        except OnggiError as error:
            self._listener.say(f"cannot wake it: {error}")
        self.waking = False
        self._listing_is_due.set()
        self._listener.changed(self.active)

    def release(self, tab: Tab) -> None:
        """Ends a background tab's link, once what was typed there has arrived."""
        if tab in self._links and tab not in self._releases:
            self._releases[tab] = self._spawn(self._release(tab))

    async def _release(self, tab: Tab) -> None:
        await tab.flush()
        del self._releases[tab]
        self._unlink(tab)

    async def _open(self, tab: Tab) -> None:
        try:
            await self._attachment.start_shell(tab.name, self._size)
            tab.exists.set()
            self._listing_is_due.set()
        except OnggiError as error:
            self._remove(tab)
            self._listener.say(f"cannot open a tab: {error}")

    async def _close(self, tab: Tab) -> None:
        await tab.exists.wait()
        try:
            await self._attachment.close(tab.name)
            self._listing_is_due.set()
            self._remove(tab)
        except OnggiError as error:
            tab.closing = False
            self._listener.say(f"cannot close {tab.name}: {error}")

    def _existing(self, name: str) -> Tab:
        tab = Tab(name, self._attachment, self._listener)
        tab.exists.set()
        return tab

    def _show(self, tab: Tab) -> None:
        tab.in_view, tab.unseen = True, False
        if release := self._releases.pop(tab, None):
            release.cancel()
        if not (link := tab.link):
            link = tab.new_link()
            self._links[tab] = self._spawn(self._run_link(tab, link))
        link.resize(self._size)

    async def _run_link(self, tab: Tab, link: SessionLink) -> None:
        await tab.exists.wait()
        try:
            tab.exit_code, tab.ended = await link.run(), True
            self._listing_is_due.set()
        except SessionGoneError as error:
            tab.failure, tab.ended = error, True
        except OnggiError as error:
            if tab.was_painted or tab is self._previous or len(self.all) == 1:
                raise
            tab.failure = error  # One session may refuse a viewer while the others work.
        del self._links[tab]
        self._unlink(tab)
        self._listener.changed(tab)

    def _unlink(self, tab: Tab) -> None:
        for tasks in (self._links, self._releases):
            if task := tasks.pop(tab, None):
                task.cancel()
        tab.link = tab.outage = None

    def _step_off(self, tab: Tab) -> None:
        at = self.all.index(tab)
        nearest = [self._previous, *reversed(self.all[:at]), *self.all[at + 1 :]]
        others = [each for each in nearest if each in self.all and each is not tab]
        if tab is self.active and (others := [each for each in others if not each.closing]):
            self.select(others[0])

    def _remove(self, tab: Tab) -> None:
        if tab not in self.all:
            return
        self._step_off(tab)
        self._unlink(tab)
        self.all.remove(tab)
        if not self.all:
            self._listener.finish()
        elif tab is self.active:
            self.select(self.all[0])
        self._listener.changed(tab)

    async def _wait_for_listing(self) -> None:
        """A reported change waits for the next turn, so a sandbox cannot speed up the polling."""
        for _ in range(_QUIET_TURNS):
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_LISTING_SECONDS):
                    await self._listing_is_due.wait()
            tab = self.active
            if (
                self._listing_is_due.is_set()
                or tab.listing_is_stale
                or not (tab.link and tab.reports_changes)
                or startup_status.may_change_unannounced(self._attachment.workspace, tab.name)
            ):
                return

    async def _follow_listing(self) -> None:
        while True:
            await self._wait_for_listing()
            self._listing_is_due.clear()
            reached = self.active.listing_is_stale = False
            stale_at = time.monotonic() + _STALE_LISTING_SECONDS
            with contextlib.suppress(UnreachableError):
                await self._attachment.refresh()
                reached = True
            if self._listing_is_due.is_set():
                continue  # Something changed meanwhile, which this listing may not have seen.
            if reached:
                self._apply_listing()
            is_fresh = reached and time.monotonic() < stale_at
            self.active.listing_is_stale |= (
                not is_fresh or self._attachment.workspace.status != "ready"
            )
            for tab in self.all:
                tab.screen.trim()
                if not tab.in_view:
                    self.release(tab)
            self._leave_with_only_tab()

    def _apply_listing(self) -> None:
        workspace = self._attachment.workspace
        if workspace.status != "ready":
            if workspace.status not in ("starting", *SLEEPING) and not self.active.link:
                raise OnggiError(
                    f"{workspace.name} is now {workspace.status}. "
                    "`onggi remote-sessions` lists what is running."
                )
            self._listener.changed(self.active)
            return
        by_name = {tab.name: tab for tab in self.all}
        for session in workspace.sessions:
            if not (tab := by_name.pop(session.name, None)):
                self.all.append(tab := self._existing(session.name))
                tab.unseen = True
            self._update(tab, session)
        for tab in by_name.values():
            if tab.exists.is_set():
                was_in_view = tab.in_view and not tab.closing
                self._remove(tab)
                if was_in_view:
                    self._listener.say(f"{tab.name} was closed")
        self._listener.changed(self.active)

    def _update(self, tab: Tab, session: Session) -> None:
        activity = datetime.fromisoformat(session.last_activity_at)
        tab.seen_until = tab.seen_until or activity
        tab.unseen |= not tab.in_view and activity > tab.seen_until
        is_another = tab.started_at not in (None, session.started_at)
        if tab.link and tab.started_at:
            return  # The tab's link knows its state better than the listing does.
        tab.started_at = session.started_at
        # A tab that had ended runs again in three cases: a new session has taken its name, its
        # session was listed just before it could be attached to, or its session has come back after
        # a stop.
        was_away = tab.failure is not None or tab.exit_code is None
        has_started = tab.ended and (is_another or (session.alive and was_away))
        if not tab.link and (has_started or not tab.ended):
            tab.ended, tab.exit_code = not session.alive, session.exit_code
        if has_started and tab.in_view:
            self._show(tab)

    def _leave_with_only_tab(self) -> None:
        tab = self.active
        if tab is self._followed and tab.ended and not tab.link and not tab.closing:
            self._followed = None
            ours = {each.name for each in self._attachment.workspace.sessions if each.startup}
            # The tabs of the template's start-up do not keep the user here.
            if self.all == [tab] or [each for each in self.all if each.name not in ours] == [tab]:
                self._listener.finish(tab.failure)

    def _change(self, job: Coroutine[Any, Any, None]) -> None:
        self._changes.add(task := self._spawn(job))
        task.add_done_callback(self._changes.discard)

    def _spawn(self, job: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        self._tasks.add(task := asyncio.create_task(job))
        task.add_done_callback(self._reap)
        return task

    def _reap(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and (error := task.exception()):
            self._listener.finish(error)
