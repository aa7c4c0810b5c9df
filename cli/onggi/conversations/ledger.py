"""Records which conversations were sent to a workspace, so that a pull notices lost messages."""

import json
from pathlib import Path
from typing import NamedTuple

from onggi.state import folders
from onggi.state.json_file import set_aside
from onggi_common.home.files import replace_privately


class ConversationKey(NamedTuple):
    agent: str
    cwd: str  # in the sandbox
    id: str  # empty for an agent that started fresh


class Sent(NamedTuple):
    messages: int
    origin: str  # its id here, which differs if the workspace had to keep another copy


def load(workspace_id: str) -> dict[ConversationKey, Sent]:
    """Gives the conversations that were sent, oldest first."""
    path = _path(workspace_id)
    try:
        return {ConversationKey(*key): Sent(*facts) for key, facts in json.loads(path.read_bytes())}
    except FileNotFoundError:
        return {}
    except (ValueError, TypeError):
        set_aside(path, "Conversations still come home.")
        return {}


def record(workspace_id: str, key: ConversationKey, messages: int, origin: str) -> None:
    rows = [row for row in load(workspace_id).items() if row[0] != key]
    rows.append((key, Sent(messages, origin)))
    path = _path(workspace_id)
    path.parent.mkdir(parents=True, exist_ok=True)
    replace_privately(path, json.dumps(rows))


def _path(workspace_id: str) -> Path:
    """The file goes with the workspace's folder, where a `.json` would be read as a baseline."""
    return folders.of_workspace(workspace_id) / "conversations.v1"
