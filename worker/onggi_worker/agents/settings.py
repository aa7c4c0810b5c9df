"""Writes the agent settings that the laptop sent, without losing changes made in the sandbox.

A file that the laptop has not changed since it last sent it is left alone. A file that changed at
both ends gets the laptop's content, and the sandbox's version is kept beside it.
"""

import hashlib
import json
from pathlib import Path

from onggi_common.agents.files import write_below
from onggi_common.agents.interface import Adapter, Place

_RECORD = ".local/state/onggi/agent-settings.v1.json"


def seed(adapter: Adapter, place: Place, settings: dict[str, bytes]) -> list[str]:
    """Writes the settings, and returns the paths of the copies that it kept."""
    record = _record(place)
    due, edited, kept = {}, set(), []
    for name, content in settings.items():
        path, (sent, written) = place.home / name, record.get(name, ("", ""))
        found = _content(path)
        if found is not None and _digest(content) == sent:
            if _digest(found) != written:
                edited.add(name)
            continue
        due[name] = content
        if found is not None and found != content and _digest(found) != written:
            copy = write_below(path.parent, f"{path.name}.kept-{_digest(found)[:8]}", found)
            kept.append(str(copy))
    adapter.seed(place, due)
    # Read the files back, since an adapter adds its answers to first-run questions.
    for name in settings.keys() - edited:
        record[name] = [_digest(settings[name]), _digest(_content(place.home / name) or b"")]
    path = place.home / _RECORD
    write_below(path.parent, path.name, json.dumps(record).encode())
    return kept


def _content(path: Path) -> bytes | None:
    return path.read_bytes() if path.is_file() else None


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _record(place: Place) -> dict[str, list[str]]:
    try:
        return dict(json.loads((place.home / _RECORD).read_bytes()))
    except (FileNotFoundError, ValueError, TypeError):
        return {}  # Every file then counts as changed here, which loses nothing.
