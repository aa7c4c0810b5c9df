"""Runs one ACP agent process: writes and reads its lines, and reports why it ended."""

import asyncio
import contextlib
import os
import signal
from asyncio.subprocess import PIPE, Process
from collections.abc import Awaitable, Callable

from onggi_common.channel.calls import CallError
from onggi_common.channel.lines import MAX_LINE_BYTES, PIECE_BYTES, Lines, Overlong
from onggi_worker.git import authors
from onggi_worker.system.environment import user_environment
from onggi_worker.system.spawn import end_with_parent, offer_to_oom_killer, shell_status
from onggi_worker.system.termination import end_processes

_UNREAD_INPUT_BYTES = 2 * MAX_LINE_BYTES
_STDERR_TAIL_BYTES = 1000
_QUIET_SECONDS = 0.5


def _prepare() -> None:
    offer_to_oom_killer()
    # The next worker cannot reach this agent's pipes, and would start a second agent on the same
    # conversation. So the agent ends with this worker.
    end_with_parent(signal.SIGTERM)


class Agent:
    def __init__(self, process: Process) -> None:
        assert process.stdin and process.stdout and process.stderr  # noqa: PT018
        self._process = process
        self._stdin, self._stdout, self._stderr = process.stdin, process.stdout, process.stderr
        self._stderr_tail = b""
        self._fault: str | None = None

    @classmethod
    async def start(cls, command: list[str], cwd: str, guest: str | None) -> "Agent":
        try:
            os.makedirs(cwd, exist_ok=True)
            process = await asyncio.create_subprocess_exec(
                *command,
                cwd=cwd,
                env=user_environment() | authors.variables(guest),
                stdin=PIPE,
                stdout=PIPE,
                stderr=PIPE,
                start_new_session=True,
                preexec_fn=_prepare,
            )
        except OSError as error:
            raise CallError(
                "invalid",
                f"cannot run {command[0]!r} in {cwd}: {error.strerror}; "
                "install it in the workspace, or name another command",
            ) from error
        return cls(process)

    @property
    def exit_code(self) -> int | None:
        code = self._process.returncode
        return None if code is None else shell_status(code)

    def write(self, line: bytes) -> None:
        if self._stdin.is_closing():
            self._kill(None)  # Its input is closed, so it is of no more use.
        elif self._stdin.transport.get_write_buffer_size() > _UNREAD_INPUT_BYTES:
            self._kill("it stopped reading its input")
        else:
            self._stdin.write(line + b"\n")

    async def run(self, on_line: Callable[[bytes], Awaitable[None]]) -> str:
        """Passes each output line to `on_line` until the process ends. Returns why it ended."""
        errors = asyncio.create_task(self._read_stderr())
        exited = asyncio.create_task(self._process.wait())
        lines = Lines()
        while piece := await self._read(exited):
            for line in lines.take(piece):
                if not isinstance(line, Overlong):
                    await on_line(line)
                # We can drop an update, but the client may be waiting for any other message.
                elif b'"session/update"' not in line.head:
                    self._kill(f"it wrote a line of over {MAX_LINE_BYTES // 2**20} MiB")
        await asyncio.wait([exited], timeout=_QUIET_SECONDS)
        overdue = not exited.done()
        self._kill(None)
        # Any other status means that it exited by itself, and we only noticed late.
        if await exited == -signal.SIGKILL and overdue:
            self._fault = self._fault or "it closed its output"
        await asyncio.wait([errors], timeout=_QUIET_SECONDS)
        await self.stop()
        errors.cancel()
        words = self._fault or self._stderr_tail.decode(errors="replace").strip()
        return f"the agent ended with status {self.exit_code}" + (f": {words}" if words else "")

    async def _read(self, exited: "asyncio.Task[int]") -> bytes:
        """Returns b"" once the agent has exited, even if a child of it holds the pipe open."""
        read = asyncio.create_task(self._stdout.read(PIECE_BYTES))
        await asyncio.wait([read, exited], return_when=asyncio.FIRST_COMPLETED)
        with contextlib.suppress(TimeoutError):
            return await asyncio.wait_for(read, _QUIET_SECONDS)
        return b""

    async def _read_stderr(self) -> None:
        while piece := await self._stderr.read(PIECE_BYTES):
            self._stderr_tail = (self._stderr_tail + piece)[-_STDERR_TAIL_BYTES:]

    def _kill(self, fault: str | None) -> None:
        self._fault = self._fault or fault
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)

    async def stop(self) -> None:
        """Ends the agent and all that it started."""
        self._stdin.close()
        await end_processes(self._process.pid, leader_has_ended=self.exit_code is not None)
