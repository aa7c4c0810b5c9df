"""Installs tools, as a background job that the controller polls.

The job has no deadline and kills no processes, because the controller restarts the whole sandbox
afterwards.
"""

import asyncio
import contextlib
import os
import tempfile
from pathlib import Path
from typing import IO

from onggi_common.channel.framing import Message
from onggi_common.home.flush import flush_file_system
from onggi_worker.system.environment import LAUNCHERS, in_home, install_environment
from onggi_worker.system.spawn import offer_to_oom_killer
from onggi_worker.tools.install_order import in_order, without_version

_KEPT_BYTES, _KEPT_LINES = 4000, 20
_POLL_SECONDS = 1
_UNATTENDED = {"MISE_YES": "1", "NO_COLOR": "1"}


class _FailedError(Exception):
    pass


class Installation:
    def __init__(self, tools: list[str]) -> None:
        self._state, self._tool, self._output = "running", "", ""
        self._running: IO[bytes] | None = None
        self._progressed = asyncio.Event()
        self._task = asyncio.create_task(self._install(tools))

    async def progress(self) -> Message:
        if self._state == "running":
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._progressed.wait(), _POLL_SECONDS)
        self._progressed.clear()
        output = _last_lines(self._running) if self._running else self._output
        return {"state": self._state, "tool": self._tool, "output": output}

    async def _install(self, tools: list[str]) -> None:
        try:
            # Look all tools up first, so that a misspelt name fails before any download.
            backends = {}
            for tool in tools:
                self._tool = tool
                lookup = ("tool", "--backend", "--", without_version(tool))
                backends[tool] = (await self._mise(*lookup, MISE_OFFLINE="1")).rpartition("\n")[2]
            for tool in in_order(backends):
                launcher = in_home(f"{LAUNCHERS}/{without_version(tool)}")
                present = await asyncio.to_thread(os.path.exists, launcher)
                if present and tool not in backends:
                    # A tool that is only implied, like an agent's node, never replaces the
                    # project's.
                    continue
                self._tool = tool
                self._progressed.set()
                # Pin the version, so that mise never asks the network later what `latest` is.
                await self._mise("use", "--global", "--pin", "--", tool)
            # The install window never opens again, so a power cut must not empty the tools.
            await asyncio.to_thread(flush_file_system, Path.home())
            self._state = "done"
        except _FailedError as error:
            self._state, self._output = "failed", str(error)
        except OSError as error:
            self._state, self._output = "failed", f"cannot run mise: {error}"
        self._progressed.set()

    async def _mise(self, *arguments: str, **variables: str) -> str:
        # Use a file, since a process that an install leaves running would hold a pipe open.
        with tempfile.TemporaryFile() as output:
            process = await asyncio.create_subprocess_exec(
                "mise",
                *arguments,
                stdin=asyncio.subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                cwd="/",
                env=install_environment() | _UNATTENDED | variables,
                start_new_session=True,
                preexec_fn=offer_to_oom_killer,
            )
            self._running = output
            try:
                status = await process.wait()
            finally:
                self._running = None
            if status:
                raise _FailedError(_last_lines(output) or f"mise ended with status {status}")
            return _last_lines(output)


def _last_lines(output: IO[bytes]) -> str:
    start = max(0, os.fstat(output.fileno()).st_size - _KEPT_BYTES)
    text = os.pread(output.fileno(), _KEPT_BYTES, start).decode(errors="replace")
    return "\n".join(text.strip().splitlines()[-_KEPT_LINES:])
