"""Follows the events that an agent in a terminal publishes, to tell whether it is in a turn.

The adapter says where the agent's sockets are, and what its events mean. A socket is named after a
conversation, which can change without our knowledge. So we try each new socket in the folder, and
keep it if its listener is one of the session's processes.
"""

import asyncio
import contextlib
import json
import os
import socket
import struct
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from onggi_common.agents.interface import TurnEvents

_LOOK_SECONDS = 0.5
_CREDENTIALS = struct.Struct("3i")


class ActivityFeed:
    def __init__(self, agent: str, leader: int) -> None:
        self._agent, self._leader = agent, leader
        self._events: TurnEvents | None = None
        self._following = asyncio.create_task(self._follow())

    @property
    def working(self) -> bool | None:
        """None until an event tells us, since the feed does not replay earlier events."""
        return self._events.working if self._events else None

    def close(self) -> None:
        self._following.cancel()

    async def _follow(self) -> None:
        # Importing the adapter must not delay a keystroke.
        self._events = events = await asyncio.to_thread(_events_of, self._agent)
        if not events:
            return
        foreign: set[tuple[str, int]] = set()
        while True:
            present = self._sockets(events.folder)
            foreign &= present
            for each in present - foreign:
                # Nothing may be listening there, or a line may be too long.
                with contextlib.suppress(OSError, ValueError):
                    if not await self._listen(each[0], events):
                        foreign.add(each)
                events.reset()
            await asyncio.sleep(_LOOK_SECONDS)

    def _sockets(self, folder: str) -> set[tuple[str, int]]:
        try:
            with os.scandir(folder) as entries:
                return {(e.path, e.stat().st_mtime_ns) for e in entries if e.name.endswith(".sock")}
        except OSError:
            return set()

    async def _listen(self, path: str, events: "TurnEvents") -> bool:
        """Reads events until the socket closes. Returns False if it is another session's."""
        reader, writer = await asyncio.open_unix_connection(path)
        with contextlib.closing(writer):
            peer = writer.get_extra_info("socket").getsockopt(
                socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size
            )
            if os.getsid(_CREDENTIALS.unpack(peer)[0]) != self._leader:
                return False
            async for line in reader:
                with contextlib.suppress(ValueError, RecursionError):
                    events.read(json.loads(line))
        return True


def _events_of(agent: str) -> "TurnEvents | None":
    from onggi_common.agents.registry import BUILT_IN, adapter

    return adapter(agent).turn_events() if agent in BUILT_IN else None
