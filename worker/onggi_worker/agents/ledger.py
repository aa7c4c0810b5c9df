"""Records how each conversation looked when it arrived here, with Onggi's note added.

A conversation that still looks like that has no new turns, and the note alone is no reason to keep
a separate copy of it.
"""

import json
from pathlib import Path
from typing import Any

from onggi_common.agents.interface import Adapter, Bundle
from onggi_common.agents.lines import fingerprint
from onggi_common.home.files import replace_privately

_FILE = ".local/state/onggi/conversations.v1.json"


def record(adapter: Adapter, id: str, messages: list[str], turns: int) -> None:
    entries = _entries() | {f"{adapter.name}/{id}": [fingerprint(messages), turns]}
    path = Path.home() / _FILE
    path.parent.mkdir(parents=True, exist_ok=True)
    replace_privately(path, json.dumps(entries))


def turns_of(adapter: Adapter, bundle: Bundle) -> list[str]:
    """Returns the conversation's messages, without the note if nothing follows it."""
    messages = adapter.messages(bundle)
    digest, turns = _entries().get(f"{adapter.name}/{bundle.id}", ("", 0))
    return messages[:turns] if digest == fingerprint(messages) else messages


def _entries() -> dict[str, Any]:
    try:
        return dict(json.loads((Path.home() / _FILE).read_bytes()))
    except (FileNotFoundError, ValueError, TypeError):
        return {}  # Every note then counts as a turn, which loses nothing.
