"""One ACP session. It does the relay's I/O: it feeds it events, and carries out its commands."""

import asyncio
import time
from collections.abc import Callable

from onggi_common.channel.calls import CallError, Channel
from onggi_common.channel.framing import Message
from onggi_common.channel.lines import Lines, Overlong
from onggi_worker.acp import open_turns
from onggi_worker.acp.agent import Agent
from onggi_worker.acp.client import Client
from onggi_worker.acp.relay import Command, Relay, ToAgent
from onggi_worker.activity import marks

_LAST_READ_SECONDS = 30


class AcpSession:
    def __init__(
        self,
        name: str,
        cwd: str,
        command: Callable[[], list[str]],
        guest: str | None,
        *,
        finished: bool,
    ) -> None:
        self.name, self._cwd, self._command, self._guest = name, cwd, command, guest
        self._relay = Relay(finished=finished)
        self._started_at = self.last_activity = time.time()
        self._finished_at = self._started_at if finished else None
        self._agent: Agent | None = None
        self._listening: asyncio.Task[None] | None = None
        self._client: Client | None = None
        self._changing = asyncio.Lock()
        self._deleted = False
        self._in_turn = False
        # The agent's exit status, if it died during the last turn.
        self._died_with = open_turns.KILLED if name in open_turns.begun_at() else None

    @property
    def in_use(self) -> bool:
        return bool(self._client) or self._relay.running

    def status(self) -> Message:
        return {
            "name": self.name,
            "alive": self._died_with is None,
            "exitCode": self._died_with,
            "agentRunning": self._relay.running,
            "viewers": int(bool(self._client)),
            "startedAt": self._started_at,
            "lastActivityAt": self.last_activity,
            "finishedAt": self._finished_at,
        }

    async def start_agent(self) -> None:
        """Starts the agent, unless it is already running."""
        async with self._changing:
            if self._deleted:
                raise CallError("missing", f"there is no session named {self.name}")
            if self._agent and self._listening:
                if self._agent.exit_code is None:
                    return
                self._detach_client({"type": "takenOver"})
                await asyncio.wait([self._listening])
            self._agent = await Agent.start(self._command(), self._cwd, self._guest)
            self._listening = asyncio.create_task(self._listen(self._agent))

    async def delete(self) -> None:
        async with self._changing:
            self._deleted = True
            self._detach_client({"type": "deleted"})
            if self._agent:
                await self._agent.stop()

    async def _listen(self, agent: Agent) -> None:
        reason = await agent.run(self._on_agent_line)
        if self._in_turn:  # The file in `open_turns` stays, since the turn never finished.
            self._in_turn, self._died_with = False, agent.exit_code
        self._do(self._relay.agent_ended(reason))
        self._detach_client({"type": "agentEnded", "reason": reason})

    async def _on_agent_line(self, line: bytes) -> None:
        self._do(self._relay.from_agent(line))
        if self._client:
            await self._client.wait_for_room()

    def _do(self, commands: list[Command]) -> None:
        for command in commands:
            if isinstance(command, ToAgent):
                if self._agent:
                    self._agent.write(command.line)
            elif self._client:
                self._client.add(command.line)
        if self._in_turn != self._relay.running:
            self._in_turn, self._died_with = self._relay.running, None
            marks.TURN.note()
            (open_turns.mark if self._in_turn else open_turns.clear)(self.name)
        self.last_activity = now = time.time()
        self._finished_at = (self._finished_at or now) if self._relay.finished else None

    def _detach_client(self, last_message: Message) -> None:
        if self._client:
            self._client.finish(last_message)
            self._client = None
            self._do(self._relay.detach())

    async def serve(self, channel: Channel) -> None:
        await self.start_agent()
        self._detach_client({"type": "takenOver"})
        self._client = client = Client(channel)
        self._do(self._relay.attach())
        tasks = []
        try:
            await channel.reply({})
            down = asyncio.create_task(client.deliver())
            up = asyncio.create_task(self._read_client(client, channel))
            tasks = [down, up]
            await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            if down.done() and not down.exception():
                # Closing with input unread resets the connection, which could lose the last lines.
                await asyncio.wait([up], timeout=_LAST_READ_SECONDS)
        finally:
            if self._client is client:
                self._detach_client({"type": "left"})
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    async def _read_client(self, client: Client, channel: Channel) -> None:
        lines = Lines()
        while isinstance(piece := await channel.receive(), bytes):
            for line in lines.take(piece):
                if self._client is not client:
                    break
                if isinstance(line, Overlong):
                    self._detach_client({"type": "overlong"})
                else:
                    self._do(self._relay.from_client(line))
                    await client.wait_for_room()
