"""The agents that Onggi knows, by name. An adapter's module loads when it is asked for."""

import importlib
from collections.abc import Mapping
from typing import Any

from onggi_common.agents.described import Described
from onggi_common.agents.description import checked
from onggi_common.agents.interface import Adapter, AgentError

# Each name's module in this package, and its class there.
BUILT_IN = {
    "pi": ("builtin.pi.adapter", "Pi"),
    "kimchi": ("builtin.kimchi", "Kimchi"),
    "kajicode": ("builtin.kajicode.adapter", "KajiCode"),
    "claude": ("builtin.claude.adapter", "Claude"),
    "codex": ("builtin.codex.adapter", "Codex"),
    "opencode": ("builtin.opencode.adapter", "OpenCode"),
}

Description = Mapping[str, Any]


def adapter(name: str, description: Description | None = None) -> Adapter:
    """`description` is the agent's section of config.toml: plain data, which can travel as JSON."""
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
    found: Adapter = getattr(importlib.import_module(f"{__package__}.{module}"), kind)()
    return found


def adapters(described: Mapping[str, Description] | None = None) -> list[Adapter]:
    """All of them. `described` is `load_config().agents`."""
    described = described or {}
    return [adapter(name, described.get(name)) for name in {**BUILT_IN, **described}]
