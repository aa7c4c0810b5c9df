"""Chooses a teleport's agent and conversation, and reads them before any workspace is used."""

import os
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from onggi.credentials.secret_values import Suspicion, secrets_in
from onggi.errors import UsageError
from onggi.options import Option
from onggi.state.config import load_config
from onggi.text import printable
from onggi.ui.reporter import note, warn
from onggi_common.agents import registry
from onggi_common.agents.bundles import ImmovableError
from onggi_common.agents.interface import (
    Adapter,
    AgentError,
    Bundle,
    Conversation,
    ModelAccess,
    Place,
)
from onggi_common.agents.occupancy import runs_in


@dataclass(frozen=True)
class AgentOptions:
    """The agent flags of `teleport`."""

    agent: str | None = None
    fresh: bool = False
    prompt: str | None = None
    yolo: bool = False

    @property
    def starts_anew(self) -> bool:
        return self.prompt is not None or self.yolo


@dataclass(frozen=True)
class SelectedAgent:
    options: AgentOptions
    adapter: Adapter
    description: Mapping[str, Any] | None
    cwd: Path
    bundle: Bundle | None
    settings: dict[str, bytes] = field(repr=False)
    access: ModelAccess | None
    dependencies: list[str]  # alternatives, best first


def select_agent(
    options: AgentOptions, directory: Path, command: Sequence[str] = (), *, cloning: bool = False
) -> SelectedAgent | None:
    """Gives None if no agent is wanted. A clone takes none of this directory's conversations."""
    if command and options.starts_anew:
        raise UsageError("--prompt and --yolo are for the agent, which COMMAND replaces; drop one")
    if options.prompt is not None and not options.prompt.strip():
        raise UsageError("--prompt is empty; say what the agent is to do, or leave it out")
    place = Place(Path.home(), directory.resolve(), os.environ)
    described = load_config().agents
    try:
        if options.agent is not None:
            adapter = registry.adapter(options.agent, described.get(options.agent))
            conversation = None if options.fresh or cloning else adapter.latest(place)
        elif not (cloning or (command and options.fresh)) and (found := _latest(described, place)):
            adapter, conversation = found[0], None if options.fresh else found[1]
        elif options.starts_anew:
            raise UsageError(
                "there is no conversation to resume; name an agent with ", Option.AGENT
            )
        else:
            return None
        return _read(options, adapter, described.get(adapter.name), place, conversation)
    except ImmovableError as error:
        advice = f"{error} To start a new conversation, pass "
        raise UsageError(advice, Option.SKIP_SESSION, ".") from None
    except AgentError as error:
        raise UsageError(str(error)) from None


def _latest(described: Mapping[str, Any], place: Place) -> tuple[Adapter, Conversation] | None:
    found = []
    for adapter in registry.adapters(described):
        try:
            if conversation := adapter.latest(place):
                found.append((adapter, conversation))
        except (AgentError, OSError) as error:
            warn(f"{adapter.title}'s conversations cannot be read, and were passed over: {error}")
    return max(found, key=lambda each: each[1].modified, default=None)


def _read(
    options: AgentOptions,
    adapter: Adapter,
    description: Mapping[str, Any] | None,
    place: Place,
    conversation: Conversation | None,
) -> SelectedAgent:
    bundle = adapter.export(place, conversation.id) if conversation else None
    if conversation and not bundle:
        raise UsageError(f"{adapter.title}'s conversation has just gone; teleport again")
    if conversation and bundle:
        when = time.strftime("%Y-%m-%d %H:%M", time.localtime(conversation.modified))
        note(
            f'Taking the {adapter.title} conversation "{printable(conversation.title)}" '
            f"({conversation.id}, {when}, {adapter.count(bundle)} messages)."
        )
        if runs_in(adapter, place.cwd):
            warn(f"{adapter.title} is still running here, and what it does from now on stays here")
    else:
        note(f"{adapter.title} will start a new conversation.")
    best = adapter.dependency(place)
    newest = None if description or not adapter.package else f"{adapter.package}@latest"
    dependencies = [each for each in dict.fromkeys([best, newest]) if each]
    settings, access = adapter.settings(place), adapter.model_access(place, bundle)
    for name, content in list(settings.items()):
        # The adapter filters structured settings, but instructions and skills are free text.
        if name.endswith(".md") and (secrets := secrets_in(content, Suspicion.TEXT)):
            warn(f"{adapter.title}'s {name} holds {min(secrets).kind}, so it stays here")
            del settings[name]
    return SelectedAgent(
        options, adapter, description, place.cwd, bundle, settings, access, dependencies
    )
