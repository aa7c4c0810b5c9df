"""Checks that an agent can run here. A missing one is installed, if the egress policy allows."""

import asyncio
import contextlib
import shutil
import subprocess
from typing import Any

from onggi_common.agents import registry
from onggi_worker.system.environment import user_environment
from onggi_worker.tools.installation import Installation

_INSTALL_SECONDS, _START_SECONDS = 600, 20


def ready(request: dict[str, Any]) -> dict[str, Any]:
    """Returns a `problem` and a `version`. `dependencies` are alternatives, best first.

    The request may name a `program` to check in place of the agent's own.
    """
    agent, description = request["agent"]
    adapter, problem = registry.adapter(agent, description), ""
    name = request.get("program", adapter.program)
    if "/" in name:
        return {"problem": "", "version": ""}  # A path may arrive with the project's files.
    for dependency in request["dependencies"]:
        if not _find(name):
            problem = asyncio.run(_install(dependency))
    if not (program := _find(name)):
        return {"problem": problem or f"{name} is not on PATH", "version": ""}
    if not description and name == adapter.program:
        # Check that it starts. It may not, as when the project's node is too old for it.
        with contextlib.suppress(subprocess.TimeoutExpired):
            tried = subprocess.run(
                [program, "--version"],
                env=user_environment() | adapter.environment(),
                input=b"",
                capture_output=True,
                timeout=_START_SECONDS,
            )
            if tried.returncode:
                words = tried.stderr.decode(errors="replace").strip()[-1000:]
                return {"problem": f"`{adapter.program} --version` failed:\n{words}", "version": ""}
            return {"problem": "", "version": tried.stdout.decode(errors="replace")[:100].strip()}
    return {"problem": "", "version": ""}


def _find(program: str) -> str | None:
    return shutil.which(program, path=user_environment()["PATH"])


async def _install(dependency: str) -> str:
    job = Installation([dependency])
    try:
        async with asyncio.timeout(_INSTALL_SECONDS):
            while (progress := await job.progress())["state"] == "running":
                pass
    except TimeoutError:
        return f"installing {dependency} took over {_INSTALL_SECONDS} s"
    failed = progress["state"] == "failed"
    return f"installing {progress['tool']} failed:\n{progress['output']}" if failed else ""
