"""The worker's sessions, by name. The keeper has the real list, and sends it to each new worker."""

import asyncio
import contextlib
import os
import socket

from onggi_common.channel.calls import CallError
from onggi_common.channel.framing import Message
from onggi_common.screen.sizes import Size
from onggi_worker import keeper_link
from onggi_worker.git import authors
from onggi_worker.sessions import saved
from onggi_worker.sessions.autosave import Saver
from onggi_worker.sessions.journal import ScreenJournal
from onggi_worker.sessions.listing_changes import ListingChanges
from onggi_worker.sessions.pty import open_terminal
from onggi_worker.sessions.session import Session
from onggi_worker.startup import held
from onggi_worker.system.termination import end_processes

MAX_SESSIONS = 64
_MAX_COMMAND_BYTES = 128 * 2**10
_EXIT_SECONDS = 10
_NO_PROCESS = -1


class Registry:
    def __init__(self, link: socket.socket) -> None:
        self.sessions: dict[str, Session] = {}
        self.keeper_gone = asyncio.Event()
        self._link = link
        self.changes = ListingChanges()
        self.saver = Saver(self.sessions, self._sample_oom_kills)
        while (told := keeper_link.receive(link))[0]["type"] != "ready":
            facts, (journal, *master) = told
            self._adopt(facts, ScreenJournal(journal), master[0] if master else None)
        asyncio.get_running_loop().add_reader(link.fileno(), self._on_keeper_message)
        link.setblocking(True)  # uvloop has just made it non-blocking.

    def find(self, name: str) -> Session:
        if name not in self.sessions:
            raise CallError("missing", f"there is no session named {name}")
        return self.sessions[name]

    def create(
        self,
        name: str,
        cwd: str,
        command: list[str] | None,
        size: Size,
        agent: str | None,
        shown: bytes = b"",
        guest: str | None = None,
    ) -> Session:
        """Starts a session. To avoid races, it blocks for the short time that the keeper takes."""
        self._check_free(name)
        request: Message = {"type": "spawn", "name": name, "cwd": cwd, "command": command}
        request |= {"agent": agent, "variables": authors.variables(guest)}
        if len(keeper_link.encode(request)) > _MAX_COMMAND_BYTES:
            raise CallError("invalid", "the command is over 128 KiB; put it in a script")
        self._make_room()
        with contextlib.ExitStack() as on_failure:
            journal = on_failure.enter_context(contextlib.closing(ScreenJournal.create(size)))
            journal.append(shown)
            master, slave = open_terminal(size)
            on_failure.callback(os.close, master)
            try:
                keeper_link.send(self._link, request, [master, slave, journal.descriptor])
            finally:
                os.close(slave)
            while (facts := keeper_link.receive(self._link)[0])["type"] == "ended":
                self._note_end(facts)
            if facts["type"] == "refused":
                raise CallError(
                    "failed",
                    f"cannot start a process ({facts['reason']}); end some in this workspace",
                )
            on_failure.pop_all()
        self.saver.notice(name)
        self.changes.announce()
        return self._adopt(facts, journal, master)

    def restore_ended(self, name: str, size: Size, shown: bytes, ending: Message) -> None:
        """Restores a session that ended before the sandbox last stopped."""
        self._check_free(name)
        self._make_room()
        facts = {"name": name, "agent": None, "pid": _NO_PROCESS, "startedAt": 0.0} | ending
        (journal := ScreenJournal.create(size)).append(shown)
        request = {"type": "keep", "name": name, "facts": facts}
        keeper_link.send(self._link, request, [journal.descriptor])
        self._adopt(facts, journal, None)

    def _check_free(self, name: str) -> None:
        if name in self.sessions:
            raise CallError("exists", f"a session named {name} exists; attach to it or delete it")

    def _sample_oom_kills(self) -> None:
        """Has the keeper sample the OOM counter, since it has no timer of its own.

        We call this after output, because a shell prints something when its command is killed.
        """
        with contextlib.suppress(ConnectionError):
            keeper_link.send(self._link, {"type": "sample", "name": ""})

    async def delete(self, name: str) -> None:
        session = self.find(name)
        await end_processes(session.pid, leader_has_ended=session.ended.is_set())
        try:
            await asyncio.wait_for(session.ended.wait(), _EXIT_SECONDS)
        except TimeoutError as error:
            raise CallError("failed", f"{name} was killed but has not ended; try again") from error
        self._forget(session)

    def _make_room(self) -> None:
        if len(self.sessions) < MAX_SESSIONS:
            return
        ended = [each for each in self.sessions.values() if each.ended.is_set()]
        if not ended:
            raise CallError("failed", f"{MAX_SESSIONS} sessions are running; end one first")
        self._forget(min(ended, key=lambda each: each.finished_at or 0))

    def _forget(self, session: Session) -> None:
        if self.sessions.get(session.name) is session:
            self.sessions.pop(session.name).close()
            saved.remove(session.name)
            held.forget(session.name)
            keeper_link.send(self._link, {"type": "forget", "name": session.name})

    def _adopt(self, facts: Message, journal: ScreenJournal, master: int | None) -> Session:
        session = self.sessions[facts["name"]] = Session(facts, journal, master, self._note_change)
        if "exitCode" in facts:
            self._note_end(facts)
        return session

    def _note_change(self, name: str) -> None:
        self.saver.notice(name)
        self.changes.notice(name)

    def _on_keeper_message(self) -> None:
        try:
            # `create` may have taken the message that woke us.
            self._link.recv(1, socket.MSG_PEEK | socket.MSG_DONTWAIT)
            self._note_end(keeper_link.receive(self._link)[0])
        except BlockingIOError:
            pass
        except ConnectionError:
            self.keeper_gone.set()

    def _note_end(self, facts: Message) -> None:
        self.sessions[facts["name"]].finish(facts)
        keeper_link.send(self._link, {"type": "release", "name": facts["name"]})
