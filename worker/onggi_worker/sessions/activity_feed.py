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

FOLDER = "/tmp/kimchi"
_LOOK_SECONDS = 0.5
_CREDENTIALS = struct.Struct("3i")


class ActivityFeed:
    def __init__(self, leader: int, folder: str = FOLDER) -> None:
        self._leader, self._folder = leader, folder
        self._in_turn: bool | None = None
        self._subagents = 0
        self._following = asyncio.create_task(self._follow())

    @property
    def working(self) -> bool | None:
        """None until an event tells us, since the feed does not replay earlier events."""
        return self._subagents > 0 or self._in_turn

    def close(self) -> None:
        self._following.cancel()

    async def _follow(self) -> None:
        foreign: set[tuple[str, int]] = set()
        while True:
            present = self._sockets()
            foreign &= present
            for each in present - foreign:
                # Nothing listens there, or a line is too long.
                with contextlib.suppress(OSError, ValueError):
                    if not await self._listen(each[0]):
                        foreign.add(each)
                self._in_turn, self._subagents = None, 0
            await asyncio.sleep(_LOOK_SECONDS)

    def _sockets(self) -> set[tuple[str, int]]:
        try:
            with os.scandir(self._folder) as entries:
                return {(e.path, e.stat().st_mtime_ns) for e in entries if e.name.endswith(".sock")}
        except OSError:
            return set()

    async def _listen(self, path: str) -> bool:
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
                    self._hear(json.loads(line))
        return True

    def _hear(self, event: object) -> None:
        match event:
            case {"type": "agent_start" | "tool_execution_start"}:
                self._in_turn = True
            case {"type": "agent_end"}:
                self._in_turn = False
            case {"type": "subagents:started"}:
                self._subagents += 1
            case {"type": "subagents:completed" | "subagents:failed"}:
                self._subagents = max(self._subagents - 1, 0)
            case {"type": "session_shutdown"}:
                self._in_turn, self._subagents = False, 0
