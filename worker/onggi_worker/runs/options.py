"""A run's options: one record, parsed once from the call that starts or resumes the run.

The record is stored as request.json in the run's folder, where the runner reads it. Its fields'
names are therefore a stored format.
"""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from onggi_common.agents import registry
from onggi_common.agents.bundles import AgentError, checked_id
from onggi_common.channel.calls import CallError
from onggi_common.channel.framing import Message
from onggi_worker.arguments import amount, directory, given_command, optional_text

_MAX_PROMPT_BYTES, _MAX_CHECK_BYTES = 2**20, 64 * 2**10
# A command gets its prompt in an environment variable, which Linux limits to 128 KiB.
_MAX_COMMAND_PROMPT_BYTES = 120 * 2**10


@dataclass(frozen=True)
class Options:
    cwd: str
    prompt: str
    agent: str | None
    description: dict[str, Any] | None  # The section of config.toml for an agent of the user's.
    command: list[str] | None
    conversation: str | None
    until: str | None  # The check: a shell command that must pass.
    yolo: bool
    # Each of these three limits applies to one start or resume.
    tokens: int | None
    timeout_seconds: float | None
    max_turns: int
    follow_up: str | None = None  # The prompt of the latest resume.
    guest: str | None = None  # Who started or last resumed the run, unless that was the owner.

    @classmethod
    def parse(cls, arguments: Message) -> Self:
        """Validates the arguments of `start_run`, which are the fields' names in camelCase."""
        command, agent = given_command(arguments), optional_text(arguments, "agent")
        conversation, cwd = optional_text(arguments, "conversation"), directory(arguments)
        if not command and not agent:
            raise CallError("invalid", "a run needs an agent or a command")
        if Path(cwd) in Path.home().parents:
            raise CallError(
                "invalid", f"a run cannot track all of {cwd}; choose a project's directory"
            )
        try:
            if agent and not command:
                registry.adapter(agent, arguments.get("description"))
            if conversation:
                checked_id(conversation)
        except AgentError as error:
            raise CallError("invalid", str(error)) from error
        if not (prompt := _prompt(arguments, command)) and not command:
            raise CallError("invalid", "an agent needs a prompt")
        options = cls(
            cwd=cwd,
            prompt=prompt or "",
            agent=agent,
            description=arguments.get("description"),
            command=command,
            conversation=conversation,
            until=_bounded(arguments, "until", _MAX_CHECK_BYTES),
            yolo=bool(arguments.get("yolo")),
            tokens=None,
            timeout_seconds=None,
            max_turns=0,
        )._with_limits_and_guest(arguments)
        if not options.max_turns:
            raise CallError("invalid", "maxTurns must be a positive number")
        return options

    def resumed(self, arguments: Message) -> Self:
        """Applies the arguments of `resume_run`: a prompt, a guest and any new limits."""
        follow_up = _prompt(arguments, self.command)
        return replace(self, follow_up=follow_up)._with_limits_and_guest(arguments)

    def _with_limits_and_guest(self, arguments: Message) -> Self:
        return replace(
            self,
            tokens=int(amount(arguments, "tokens") or 0) or self.tokens,
            timeout_seconds=amount(arguments, "timeoutSeconds") or self.timeout_seconds,
            max_turns=int(amount(arguments, "maxTurns") or self.max_turns),
            guest=optional_text(arguments, "guest"),
        )


def _prompt(arguments: Message, command: list[str] | None) -> str | None:
    return _bounded(
        arguments, "prompt", _MAX_COMMAND_PROMPT_BYTES if command else _MAX_PROMPT_BYTES
    )


def _bounded(arguments: Message, field: str, limit: int) -> str | None:
    content = (optional_text(arguments, field) or "").encode(errors="replace")
    if len(content) > limit:
        raise CallError("invalid", f"{field} is over {limit >> 10} KiB; put it in a file")
    return content.decode() or None
