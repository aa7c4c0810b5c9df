"""One session: its program's output goes to the screen, the journal and every viewer."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable

from onggi_common.channel.framing import Message
from onggi_common.screen.sizes import Size
from onggi_worker.activity import marks
from onggi_worker.sessions.activity_feed import ActivityFeed
from onggi_worker.sessions.agent_state import STILL_SECONDS, AgentState
from onggi_worker.sessions.foreground import Launch
from onggi_worker.sessions.journal import ScreenJournal
from onggi_worker.sessions.outbox import Outbox
from onggi_worker.sessions.pastes import Pastes
from onggi_worker.sessions.pty import Pty
from onggi_worker.sessions.queries import WholeSequences, without_queries

_OUT_OF_MEMORY = (
    b"\x1b[m\r\nonggi: out of memory, so the kernel ended this session.\r\n"
    b"Use less, or make a workspace with a larger `resources.memory`.\r\n"
)
_SETTLING_SECONDS = 10


class Session:
    def __init__(
        self,
        facts: Message,
        journal: ScreenJournal,
        master: int | None,
        on_change: Callable[[str], None],
    ) -> None:
        # It is slow to import, and not needed at boot.
        from onggi_common.screen.emulator import Screen

        self.name: str = facts["name"]
        self.pid: int = facts["pid"]
        self.launch = Launch(self.pid, facts.get("command") or [], facts["agent"])
        self.drew_at = time.time()
        self._on_change = on_change
        self._settling_until = 0.0
        self.started_at: float = facts["startedAt"]
        self.finished_at: float | None = None
        self.exit_code: int | None = None
        self.out_of_memory = False
        self.ended = asyncio.Event()
        self.viewers: list[Outbox] = []
        self._last_activity = time.time()
        self._last_output = time.monotonic()
        self._agent = AgentState(facts["agent"], self.pid) if facts["agent"] else None
        self._feed = ActivityFeed(facts["agent"], self.pid) if facts["agent"] else None
        self._pastes: defaultdict[Outbox, Pastes] = defaultdict(Pastes)
        self._journal = journal
        # The size that each viewer wants. The viewer that last resized or typed comes last, and
        # wins.
        self._sizes: dict[Outbox, Size] = {}

        size, output = journal.take()
        self.screen = Screen(size)
        self._sequences = WholeSequences()
        self.screen.feed(self._sequences.take(output))
        self.screen.trim()
        journal.append(output)
        # Start answering only now, since the queries in the journal were already answered.
        self.screen.answer_queries(self._answer)
        self.pty = None if master is None else Pty(master, self._show)

    def keep_activity_at(self, moment: float) -> None:
        """Restores the time of last activity. A restored tab's first prompt does not change it."""
        self._last_activity, self._settling_until = moment, time.monotonic() + _SETTLING_SECONDS

    async def look_at_agent(self) -> None:
        if self._agent and self.pty:
            silent = time.monotonic() - self._last_output > STILL_SECONDS
            await self._agent.refresh(still=silent and self.pty.reads_keys())

    def _agent_running(self) -> bool | None:
        if not (self._agent and self.pty):
            return None
        told = self._feed.working if self._feed else None
        return self._agent.working if told is None else told

    def status(self) -> Message:
        return {
            "name": self.name,
            "alive": self.exit_code is None,
            "exitCode": self.exit_code,
            "outOfMemory": self.out_of_memory,
            "agentRunning": self._agent_running(),
            "viewers": len(self.viewers),
            "startedAt": self.started_at,
            "lastActivityAt": self.finished_at or self._last_activity,
            "finishedAt": self.finished_at,
        }

    def _show(self, output: bytes) -> None:
        self.drew_at, self._last_output = time.time(), time.monotonic()
        if self._last_output > self._settling_until:
            self._last_activity = self.drew_at
        self._on_change(self.name)
        whole = self._sequences.take(output)
        self.screen.feed(whole)
        self._journal.append(output)
        if self._journal.full:
            self._restart_journal()
        if self.viewers and (shown := without_queries(whole)):
            for viewer in self.viewers:
                viewer.add(shown)

    def _restart_journal(self) -> None:
        repaint = self.screen.repaint(scrollback=False)
        self._journal.restart(self.screen.size, repaint + self._sequences.held)

    def _answer(self, reply: bytes) -> None:
        # A program that sends queries and never reads the answers must not fill our memory.
        if self.pty and self.pty.has_room.is_set():
            self.pty.write(reply)

    def type(self, viewer: Outbox, data: bytes) -> None:
        if viewer in self._sizes:
            self.resize(viewer, self._sizes[viewer])
        if self.pty:
            self._last_activity, self._settling_until = time.time(), 0.0
            marks.TYPING.note()
            self._pastes[viewer].follow(data)
            self.pty.write(data)

    def resize(self, viewer: Outbox, size: Size) -> None:
        self._sizes.pop(viewer, None)
        self._sizes[viewer] = size
        self._apply_size()

    def remove(self, viewer: Outbox) -> None:
        if viewer in self.viewers:
            self.viewers.remove(viewer)
            if (closing := self._pastes.pop(viewer, Pastes()).closing()) and self.pty:
                self.pty.write(closing)
            self._sizes.pop(viewer, None)
            self._apply_size()

    def _apply_size(self) -> None:
        size = next(reversed(self._sizes.values()), self.screen.size)
        if self.pty and size != self.screen.size:
            self.pty.resize(size)
            self.screen.resize(size)
            self._restart_journal()
            # Terminals reflow in different ways, so every viewer gets a repaint.
            for viewer in self.viewers:
                viewer.resync()

    def finish(self, facts: Message) -> None:
        self.out_of_memory = facts["outOfMemory"]
        if self._feed:
            self._feed.close()
        if self.pty:
            self.pty.close()
            self.pty = None
            # Only a live session prints this. Later workers find it in the journal.
            if self.out_of_memory:
                self._show(_OUT_OF_MEMORY)
        self.exit_code, self.finished_at = facts["exitCode"], facts["finishedAt"]
        self.ended.set()
        self._on_change(self.name)
        for viewer in self.viewers:
            viewer.finish({"type": "exit", "code": self.exit_code})

    def close(self) -> None:
        """Closes the journal. The screen stays, since viewers may still need a repaint."""
        self._journal.close()
