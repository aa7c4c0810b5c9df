"""The calls on ACP sessions. Both take `{name, cwd, command, agent, yolo, guest}`.

The controller's store says which sessions exist, so a restarted worker recreates one when a client
attaches. After its reply, `attach_acp` streams lines in both directions, and ends with one of these
messages: `takenOver`, `deleted`, `overlong` or `agentEnded {reason}`.
"""

import functools
from pathlib import Path

from onggi_common.channel.calls import CallError, Channel
from onggi_common.channel.framing import Message
from onggi_worker.acp import open_turns
from onggi_worker.acp.session import AcpSession
from onggi_worker.arguments import directory, given_command, optional_text, session_name
from onggi_worker.git import logins
from onggi_worker.stock.commands import acp_command
from onggi_worker.system.environment import user_environment

MAX_SESSIONS = 32


class AcpSessions:
    def __init__(self) -> None:
        self.sessions: dict[str, AcpSession] = {}

    def statuses(self) -> list[Message]:
        """Lists the sessions, including those whose last turn was cut short by a restart."""
        lost = {"alive": False, "exitCode": open_turns.KILLED, "agentRunning": False, "viewers": 0}
        return [each.status() for each in self.sessions.values()] + [
            lost | {"name": name, "lastActivityAt": at, "finishedAt": at}
            for name, at in open_turns.begun_at().items()
            if name not in self.sessions
        ]

    async def create(self, arguments: Message, _channel: Channel) -> Message:
        # The store no longer has a session of this name.
        await self.delete(session_name(arguments))
        return (await self._start(arguments, finished=False)).status()

    async def attach(self, arguments: Message, channel: Channel) -> None:
        known = self.sessions.get(session_name(arguments))
        # If an earlier worker ran this session, its turn ended with that worker.
        await (known or await self._start(arguments, finished=True)).serve(channel)

    async def delete(self, name: str) -> bool:
        if session := self.sessions.pop(name, None):
            await session.delete()
        open_turns.clear(name)
        return bool(session)

    async def _start(self, arguments: Message, *, finished: bool) -> AcpSession:
        name, cwd = session_name(arguments), directory(arguments)
        command = functools.partial(_command, arguments)
        guest = optional_text(arguments, "guest")
        evicted = self._evictable() if len(self.sessions) >= MAX_SESSIONS else None
        session = self.sessions[name] = AcpSession(name, cwd, command, guest, finished=finished)
        logins.notice_remotes()
        try:
            if evicted:
                await self.sessions.pop(evicted.name).delete()
            await session.start_agent()
        except Exception:
            self.sessions.pop(name, None)
            raise
        return session

    def _evictable(self) -> AcpSession:
        """Picks the idle session to evict. Its next client will start its process again."""
        if not (idle := [each for each in self.sessions.values() if not each.in_use]):
            raise CallError("failed", f"{MAX_SESSIONS} ACP sessions are in use; end one first")
        return min(idle, key=lambda each: each.last_activity)


def _command(arguments: Message) -> list[str]:
    from onggi_common.agents.interface import AgentError, Place
    from onggi_common.agents.registry import adapter

    if given := given_command(arguments):
        return given
    if not (name := optional_text(arguments, "agent")):
        return acp_command(arguments)
    place = Place(Path.home(), Path(directory(arguments)), user_environment())
    try:
        command = adapter(name).acp_command(place)
    except AgentError as error:
        raise CallError("invalid", str(error)) from error
    if not command:
        raise CallError("invalid", f"{name} does not speak ACP; name a command that does")
    return command
