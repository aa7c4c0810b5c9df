"""One session in the viewer: its screen, and its link while the user is looking at it.

A repaint is drawn on a new screen, which replaces the old one once it is complete. So the user
never sees half a repaint, and nothing in a repaint can ring the bell or reach the clipboard.
"""

import asyncio
from datetime import datetime
from typing import Protocol

from onggi.errors import OnggiError
from onggi.terminal.attachment import Attachment
from onggi.terminal.input_encoder import Input, InputEncoder
from onggi.terminal.link import SessionLink
from onggi_common.screen.emulator import Screen
from onggi_common.screen.sizes import Size


class TabListener(Protocol):
    def changed(self, tab: "Tab") -> None: ...
    def repainted(self, tab: "Tab") -> None: ...
    def rang(self) -> None: ...
    def copied(self, tab: "Tab", text: bytes) -> None: ...


class Tab:
    def __init__(self, name: str, attachment: Attachment, listener: TabListener) -> None:
        self.name = name
        self.screen = Screen(Size(2, 1))
        self.has_scrollback = False
        self.started_at: str | None = None
        self.ended = False
        # This stays None for a session that ended with its sandbox.
        self.exit_code: int | None = None
        self.unseen = False
        # The session's last activity when it went out of view, by the workspace's clock.
        self.seen_until: datetime | None = None
        self.in_view = self.closing = self.was_painted = False
        self.outage: str | None = None
        self.failure: OnggiError | None = None
        self.link: SessionLink | None = None
        # The first is true once the link has reported a change in the workspace's listing. The
        # second is true if the listing may have changed since it was last read.
        self.reports_changes = self.listing_is_stale = False
        self.encoder = InputEncoder()
        self.exists = asyncio.Event()
        self._attachment = attachment
        self._listener = listener
        self._incoming: Screen | None = None
        # Input waits for the first repaint, whose modes say how to encode it.
        self._early: list[Input] = []
        self._settled = asyncio.Event()

    @property
    def connecting(self) -> bool:
        return self.link is not None and not self._settled.is_set()

    def new_link(self) -> SessionLink:
        self.link = SessionLink(self._attachment, self.name, self)
        self.outage = self.failure = self._incoming = None
        self._early, self.reports_changes = [], False
        self._settled.clear()
        return self.link

    def type(self, events: list[Input]) -> None:
        if self.connecting:
            self._early += events
        elif self.link:
            encode, link_is_up = self.encoder.encode, self.outage is None
            if data := b"".join(encode(e, self.screen, link_is_up=link_is_up) for e in events):
                self.link.send(data)

    async def flush(self) -> None:
        if self._early:
            await self._settled.wait()
        if self.link:
            await self.link.flush()

    def _settle(self) -> None:
        self._settled.set()
        early, self._early = self._early, []
        self.type(early)

    # These methods are the `LinkListener`.

    def lost(self, reason: str, *, dropped_input: bool) -> None:
        self.outage, self._incoming, self.reports_changes = reason, None, False
        self.encoder.link_lost(dropped_input=dropped_input)
        self._settle()
        self._listener.changed(self)

    def repainting(self, size: Size) -> None:
        self._incoming = Screen(size)

    def painted(self, *, scrollback: bool) -> None:
        if not self._incoming:
            return
        self.screen.close()
        self.screen, self._incoming = self._incoming, None
        self.screen.on_bell(self._listener.rang)
        self.screen.on_copy(lambda text: self._listener.copied(self, text))
        self.has_scrollback, self.was_painted, self.outage = scrollback, True, None
        self._settle()
        self._listener.repainted(self)

    def listing_changed(self) -> None:
        self.reports_changes = self.listing_is_stale = True

    def output(self, data: bytes) -> None:
        (self._incoming or self.screen).feed(data)
        if not self._incoming:
            self.unseen = not self.in_view
            self._listener.changed(self)
