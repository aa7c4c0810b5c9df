"""Saves a tab shortly after it changes, so that a crash loses little. An idle tab costs nothing.

The screen is read on the event loop; /proc and the disk are accessed in a thread. The scrollback is
slow to read, so it is included only in a requested save and in a session's last.
"""

import asyncio
import time
from collections.abc import Callable, Mapping

from onggi_worker.sessions import foreground, saved
from onggi_worker.sessions.session import Session

_DELAY_SECONDS = 2
# Once a save has taken this long, the remaining tabs lose their scrollback.
_SCROLLBACK_SECONDS = 3


class Saver:
    def __init__(self, sessions: Mapping[str, Session], on_change: Callable[[], None]) -> None:
        self._sessions = sessions
        self._on_change = on_change
        self._changed: set[str] = set()
        self._waiting: asyncio.Task[None] | None = None
        self._writing = asyncio.Lock()

    def notice(self, name: str) -> None:
        self._changed.add(name)
        if not self._waiting:
            self._waiting = asyncio.create_task(self._save_soon())

    async def save_all(self) -> None:
        live = {name for name, each in self._sessions.items() if each.exit_code is None}
        await self._save(live, scrollback=True)

    async def _save_soon(self) -> None:
        try:
            while self._changed:
                await asyncio.sleep(_DELAY_SECONDS)
                self._on_change()
                await self._save(set(), scrollback=False)
        finally:
            self._waiting = None

    async def _save(self, also: set[str], *, scrollback: bool) -> None:
        async with self._writing:
            names, self._changed = self._changed | also, set()
            deadline = time.monotonic() + _SCROLLBACK_SECONDS
            for name in names:
                if session := self._sessions.get(name):
                    whole = scrollback or session.exit_code is not None
                    await self._save_one(session, whole and time.monotonic() < deadline)

    async def _save_one(self, session: Session, scrollback: bool) -> None:
        picture = session.screen.picture(scrollback=scrollback).decode(errors="replace")
        size, code, out_of_memory = session.screen.size, session.exit_code, session.out_of_memory
        reads_keys = session.pty is not None and session.pty.reads_keys()

        def write() -> None:
            front: foreground.Foreground | None = foreground.Foreground("", "", None)
            if code is None:
                front = foreground.look(
                    session.launch, reads_keys=reads_keys, drew_at=session.drew_at
                )
            if front:
                shown = saved.last_lines(picture, saved.MAX_PICTURE_BYTES)
                tab = saved.SavedTab(
                    front.cwd, *size, shown, front.program, code, out_of_memory, front.agent
                )
                saved.write(session.name, tab)

        await asyncio.to_thread(write)
        if self._sessions.get(session.name) is not session:
            saved.remove(session.name)  # The tab was closed while we were saving it.
