"""Finds an agent's adapter by name. Its module is imported only when it is asked for.

To add a built-in agent, put its adapter in `builtin` and add one line to `BUILT_IN`.
"""

import importlib
from collections.abc import Mapping
from typing import Any

from onggi_common.agents.described import Described
from onggi_common.agents.description import checked
from onggi_common.agents.interface import Adapter, AgentError

# Each agent's module under `builtin`, and its class there.
BUILT_IN = {
    "pi": ("pi.adapter", "Pi"),
    "kimchi": ("kimchi", "Kimchi"),
    "kajicode": ("kajicode.adapter", "KajiCode"),
    "claude": ("claude.adapter", "Claude"),
    "codex": ("codex.adapter", "Codex"),
    "opencode": ("opencode.adapter", "OpenCode"),
}

Description = Mapping[str, Any]


def adapter(name: str, description: Description | None = None) -> Adapter:
    """Returns an adapter. For an agent that is not built in, pass its section of config.toml."""
    if name not in BUILT_IN and description is not None:
        try:
            return Described(name, checked(name, description))
        except ValueError as error:
            raise AgentError(f"config.toml: {error}.") from None
    if name not in BUILT_IN:
        raise AgentError(
            f"There is no agent named {name!r}. Choose from {', '.join(BUILT_IN)}, "
            "or describe it in config.toml."
        )
    module, kind = BUILT_IN[name]
    found: Adapter = getattr(importlib.import_module(f"{__package__}.builtin.{module}"), kind)()
    return found


def adapters(described: Mapping[str, Description] | None = None) -> list[Adapter]:
    """Returns the built-in adapters, and one for each agent in `described`, from config.toml."""
    described = described or {}
    return [adapter(name, described.get(name)) for name in {**BUILT_IN, **described}]
