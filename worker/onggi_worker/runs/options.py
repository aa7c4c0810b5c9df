"""Checks what a run is asked to do, before anything is stored or started."""

import math
import re
from dataclasses import replace
from pathlib import Path

from onggi_common.agents import registry
from onggi_common.agents.bundles import AgentError, checked_id
from onggi_common.channel.calls import CallError
from onggi_common.channel.framing import Message
from onggi_worker.arguments import directory, given_command, optional_text, text
from onggi_worker.runs.folder import Request
from onggi_worker.runs.turns import MAX_COMMAND_PROMPT_BYTES

_MAX_PROMPT_BYTES, _MAX_CHECK_BYTES = 2**20, 64 * 2**10


def run_id(arguments: Message) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}", id := text(arguments, "id")):
        raise CallError("invalid", "a run's id is 1 to 64 letters, digits, - or _")
    return id


def amount(arguments: Message, field: str, least: float = math.ulp(0)) -> float | None:
    value: float | None = arguments.get(field)
    if value is not None and not (type(value) in (int, float) and least <= value < 2**63):
        raise CallError("invalid", f"{field} must be a positive number")
    return value


def first(arguments: Message) -> Request:
    command, agent = given_command(arguments), optional_text(arguments, "agent")
    conversation, cwd = optional_text(arguments, "conversation"), directory(arguments)
    if not command and not agent:
        raise CallError("invalid", "a run needs an agent or a command")
    if Path(cwd) in Path.home().parents:
        raise CallError("invalid", f"a run cannot track all of {cwd}; choose a project's directory")
    try:
        if agent and not command:
            registry.adapter(agent, arguments.get("description"))
        if conversation:
            checked_id(conversation)
    except AgentError as error:
        raise CallError("invalid", str(error)) from error
    if not (prompt := _prompt(arguments, command)) and not command:
        raise CallError("invalid", "an agent needs a prompt")
    if not (max_turns := int(amount(arguments, "maxTurns") or 0)):
        raise CallError("invalid", "maxTurns must be a positive number")
    return Request(
        cwd=cwd,
        prompt=prompt or "",
        agent=agent,
        description=arguments.get("description"),
        command=command,
        conversation=conversation,
        until=_bounded(arguments, "until", _MAX_CHECK_BYTES),
        yolo=bool(arguments.get("yolo")),
        tokens=int(amount(arguments, "tokens") or 0) or None,
        timeout_seconds=amount(arguments, "timeoutSeconds"),
        max_turns=max_turns,
        guest=optional_text(arguments, "guest"),
    )


def resumed(request: Request, arguments: Message) -> Request:
    return replace(
        request,
        follow_up=_prompt(arguments, request.command),
        tokens=int(amount(arguments, "tokens") or 0) or request.tokens,
        timeout_seconds=amount(arguments, "timeoutSeconds") or request.timeout_seconds,
        max_turns=int(amount(arguments, "maxTurns") or request.max_turns),
        guest=optional_text(arguments, "guest"),
    )


def _prompt(arguments: Message, command: list[str] | None) -> str | None:
    return _bounded(arguments, "prompt", MAX_COMMAND_PROMPT_BYTES if command else _MAX_PROMPT_BYTES)


def _bounded(arguments: Message, field: str, limit: int) -> str | None:
    content = (optional_text(arguments, field) or "").encode(errors="replace")
    if len(content) > limit:
        raise CallError("invalid", f"{field} is over {limit >> 10} KiB; put it in a file")
    return content.decode() or None
