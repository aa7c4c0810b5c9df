"""The agents that a tab can resume: built-in ones, and those whose description was sent here."""

import contextlib
import json
from pathlib import Path
from typing import Any

from onggi_common.agents import registry
from onggi_common.agents.interface import Adapter, AgentError
from onggi_common.home.files import replace_privately
from onggi_worker.sessions.saved import read_json
from onggi_worker.system.environment import in_home

_FILE = ".local/state/onggi/agents.v1.json"


def remember(name: str, description: registry.Description | None) -> None:
    if description and name not in registry.BUILT_IN:
        (path := Path(in_home(_FILE))).parent.mkdir(parents=True, exist_ok=True)
        replace_privately(path, json.dumps(_described() | {name: description}))


def adapters() -> dict[str, Adapter]:
    found = {name: registry.adapter(name) for name in registry.BUILT_IN}
    for name, description in _described().items():
        with contextlib.suppress(AgentError, TypeError, AttributeError):
            found[name] = registry.adapter(name, description)
    return found


def _described() -> dict[str, Any]:
    try:
        return read_json(Path(in_home(_FILE)))
    except (OSError, ValueError, TypeError, RecursionError):
        return {}
