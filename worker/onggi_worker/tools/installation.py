"""Installs packages and tools, as a background job that the controller polls.

The job has no deadline and kills no processes, because the controller restarts the whole sandbox
afterwards.
"""

import asyncio
import contextlib
import os
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import IO

from onggi_common.channel.framing import Message
from onggi_common.home.flush import flush_file_system
from onggi_worker.system.environment import LAUNCHERS, in_home, install_environment
from onggi_worker.system.spawn import offer_to_oom_killer
from onggi_worker.tools import system_packages
from onggi_worker.tools.install_order import in_order, without_version

_KEPT_BYTES, _KEPT_LINES = 4000, 20
_POLL_SECONDS = 1
_UNATTENDED = {"DEBIAN_FRONTEND": "noninteractive", "MISE_YES": "1", "NO_COLOR": "1"}


class _FailedError(Exception):
    pass


class Installation:
    def __init__(self, tools: list[str], packages: Sequence[str] = ()) -> None:
        self._state, self._tool, self._output = "running", "", ""
        self._running: IO[bytes] | None = None
        self._progressed = asyncio.Event()
        self._task = asyncio.create_task(self._install(packages, tools))

    async def progress(self) -> Message:
        if self._state == "running":
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._progressed.wait(), _POLL_SECONDS)
        self._progressed.clear()
        output = _last_lines(self._running) if self._running else self._output
        return {"state": self._state, "tool": self._tool, "output": output}

    async def _install(self, packages: Sequence[str], tools: list[str]) -> None:
        try:
            # Look all tools up first, so that a misspelt name fails before any download.
            backends = {}
            for tool in tools:
                self._tool = tool
                lookup = ("tool", "--backend", "--", without_version(tool))
                backends[tool] = (await self._mise(*lookup, MISE_OFFLINE="1")).rpartition("\n")[2]
            await self._install_packages(packages, for_node="node" in " ".join(in_order(backends)))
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
            self._state, self._output = "failed", f"cannot run its installer: {error}"
        self._progressed.set()

    async def _install_packages(self, packages: Sequence[str], *, for_node: bool) -> None:
        if packages:
            self._tool = "packages"
            self._progressed.set()
            if not (command := system_packages.install_command(packages)):
                raise _FailedError("its image has neither apt nor dnf")
            await self._run(*command)
        if for_node and (command := system_packages.command_for_node()):
            with contextlib.suppress(_FailedError):  # Older versions run without it.
                await self._run(*command)

    async def _mise(self, *arguments: str, **variables: str) -> str:
        return await self._run("mise", *arguments, **variables)

    async def _run(self, *command: str, **variables: str) -> str:
        # Use a file, since a process that an install leaves running would hold a pipe open.
        with tempfile.TemporaryFile() as output:
            process = await asyncio.create_subprocess_exec(
                *command,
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
                raise _FailedError(
                    _last_lines(output) or f"{command[0]} ended with status {status}"
                )
            return _last_lines(output)


def _last_lines(output: IO[bytes]) -> str:
    start = max(0, os.fstat(output.fileno()).st_size - _KEPT_BYTES)
    text = os.pread(output.fileno(), _KEPT_BYTES, start).decode(errors="replace")
    return "\n".join(text.strip().splitlines()[-_KEPT_LINES:])
