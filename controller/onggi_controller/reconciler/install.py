"""A workspace's first boot: it sets variables, then installs packages, tools and the agent.

Installing needs wider egress, which is called the install window. The window opens once, before the
workspace has ever been ready, so none of the user's files or secrets are there yet. It ends with a
restart of the sandbox, because the worker cannot be trusted to end what an install script left
running.
"""

import contextlib
import time
from typing import Literal

from pydantic import BaseModel

from onggi_common.channel.framing import Message
from onggi_controller.reconciler import worker_config
from onggi_controller.reconciler.passes import NOW, SHORTLY, Again, Pass
from onggi_controller.runtimes.interface import Observation, RuntimeFailedError, State
from onggi_controller.sandbox.calls import UnansweredError, talking_to
from onggi_controller.store.text import as_text

_AGENT = "installing the agent"


class _Progress(BaseModel):
    state: Literal["running", "done", "failed"]
    tool: str
    output: str


async def begin(it: Pass, instance: str) -> bool:
    """Prepares a sandbox whose fence is proven. Returns True if that opened the window."""
    variables = {"env": it.workspace.spec.get("env", {}), "mirrors": it.settings.mirrors}
    if any(variables.values()):
        await it.call("worker", "prepare", variables)
    has_dependencies = any(map(it.workspace.spec.get, ("packages", "dependencies")))
    if not (has_dependencies or it.workspace.agent_dependencies):
        return False
    await worker_config.send(it)  # downloads may need the company's CA
    await it.record(
        install_phase="open",
        install_until=time.time() + it.settings.install_timeout,
        proven_instance=instance,
        message="installing dependencies" if has_dependencies else _AGENT,
    )
    return True


async def follow(it: Pass, seen: Observation) -> Again:
    """The template's dependencies come first, and only their failure fails the workspace."""
    if it.workspace.message == _AGENT:
        best, *others = it.workspace.agent_dependencies
        try:
            if not await _has_installed(it, seen, {"tools": [best]}):
                return SHORTLY
        except RuntimeFailedError as error:
            if others:
                await it.record(agent_dependencies=others)
                return NOW
            await it.record(agent_problem=as_text(str(error)))
    elif not await _has_installed(it, seen, _listed(it.workspace.spec)):
        return SHORTLY
    elif it.workspace.agent_dependencies:
        await it.record(message=_AGENT)
        return NOW
    await it.record(install_phase="closing", message="restarting after the install")
    return NOW


def _listed(spec: Message) -> Message:
    return {"packages": spec.get("packages", []), "tools": spec.get("dependencies", [])}


async def _has_installed(it: Pass, seen: Observation, wanted: Message) -> bool:
    if seen.state is not State.RUNNING or seen.instance != it.workspace.proven_instance:
        raise RuntimeFailedError(f"it stopped while {it.workspace.message}. {seen.reason}".strip())
    if time.time() > it.workspace.install_until:
        raise RuntimeFailedError(
            f"it was still {it.workspace.message} after {it.settings.install_timeout:g} s "
            "(the server's ONGGI_INSTALL_TIMEOUT)"
        )
    with contextlib.suppress(UnansweredError):
        await it.call("sidekick", "configure", it.configuration())
        reply = await it.call("worker", "install", wanted)
        async with talking_to("worker"):
            progress = _Progress.model_validate(reply)
        tool = as_text(progress.tool[:200])
        if progress.state == "failed":
            raise RuntimeFailedError(f"installing {tool} failed:\n{as_text(progress.output)}")
        if progress.state == "done":
            return True
        # The message `_AGENT` records that the agent's install has begun, so a tool name from the
        # worker must never produce it.
        message = f"installing {tool}"
        if it.workspace.message not in (message, _AGENT) and message != _AGENT:
            await it.record(message=message)
    return False


async def close(it: Pass) -> Again:
    with contextlib.suppress(UnansweredError):  # the next start configures the sidekick anyway
        await it.call("sidekick", "configure", it.configuration())
    await it.stop(starting_since=time.time(), start_attempts=0)
    return NOW
