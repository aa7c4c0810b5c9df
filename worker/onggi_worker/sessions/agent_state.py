"""Tells whether a session's agent is working. Nothing is loaded or read until someone asks.

The adapter tells from the conversation whether a turn is open. But a turn is also open at a
permission question, and in a conversation that was resumed in mid-turn. A working agent animates
its screen, so one that reads keys and has drawn nothing for a while counts as waiting. If two
instances of an agent share a directory, the latest conversation may be the other's, so only the
screen decides.
"""

import asyncio
import contextlib
from pathlib import Path

from onggi_worker.system.proc import directory_of, members, pids, strings_of, variables_of

STILL_SECONDS = 5
_PATIENCE_SECONDS = 1  # The controller waits 2 s for a listing.


class AgentState:
    def __init__(self, agent: str, leader: int) -> None:
        self._agent, self._leader = agent, leader
        self._looking: asyncio.Future[None] | None = None
        # This is None if the agent is not running, or its state is unknown.
        self.working: bool | None = None

    async def refresh(self, *, still: bool) -> None:
        """Updates `working` in a thread, one check at a time.

        A slow disk then delays no terminal, and a listing only briefly.
        """
        if not self._looking or self._looking.done():
            self._looking = asyncio.get_running_loop().run_in_executor(None, self._update, still)
        await asyncio.wait([self._looking], timeout=_PATIENCE_SECONDS)

    def _update(self, still: bool) -> None:
        working = None
        # The agent's files may hold anything, and its process may exit at any moment.
        with contextlib.suppress(Exception):
            working = self._look(still)
        self.working = working

    def _look(self, still: bool) -> bool | None:
        from onggi_common.agents.interface import Place
        from onggi_common.agents.registry import adapter

        agent = adapter(self._agent)
        own = members(self._leader)
        pid = next((each for each in own if agent.is_process(strings_of(each, "cmdline"))), None)
        if pid is None or not (cwd := directory_of(pid)):
            return None
        if still:
            return False
        others = set(pids()).difference(own)
        if any(
            directory_of(p) == cwd and agent.is_process(strings_of(p, "cmdline")) for p in others
        ):
            return True
        return agent.working(Place(Path.home(), cwd, variables_of(pid)))
