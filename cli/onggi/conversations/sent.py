"""What this machine sent to a workspace, by which a later loss there is noticed."""

import json
import uuid
from pathlib import Path
from typing import NamedTuple

from onggi.errors import OnggiError
from onggi_common.home.files import replace_privately
from onggi_common.home.paths import state_directory


class Key(NamedTuple):
    agent: str
    cwd: str  # in the sandbox
    id: str  # empty for an agent that started fresh


def load(workspace_id: str) -> dict[Key, int]:
    """The number of messages of each, oldest first."""
    path = _path(workspace_id)
    try:
        return {Key(*key): int(count) for *key, count in json.loads(path.read_bytes())}
    except FileNotFoundError:
        return {}
    except (ValueError, TypeError):
        raise OnggiError(f"{path} is damaged; remove it, and try again") from None


def record(workspace_id: str, key: Key, messages: int) -> None:
    others = {each: count for each, count in load(workspace_id).items() if each != key}
    rows = [[*each, count] for each, count in (others | {key: messages}).items()]
    path = _path(workspace_id)
    path.parent.mkdir(parents=True, exist_ok=True)
    replace_privately(path, json.dumps(rows))


def _path(workspace_id: str) -> Path:
    """It is removed with the workspace."""
    return state_directory() / "trees" / str(uuid.UUID(workspace_id)) / "conversations.v1.json"
