"""Remembers which conversations are unchanged since they were pulled, so that a pull skips them."""

from collections.abc import Mapping
from pathlib import Path

from onggi.conversations.ledger import ConversationKey
from onggi.state import folders
from onggi.state.json_file import JsonFile
from onggi_common.agents.interface import Adapter, AgentError, Place


class PulledConversations:
    """A row holds a conversation's stamp in the workspace, and its local copy's id and time."""

    def __init__(self, workspace_id: str, stamps: Mapping[ConversationKey, str]) -> None:
        # A `.json` in this folder would be read as a baseline.
        path = folders.of_workspace(workspace_id) / "conversations-pulled.v1"
        self._file = JsonFile(path, "Every conversation is compared again.", {"rows": dict})
        self._stamps = stamps
        self._rows: dict[str, object] = self._file.read().get("rows", {})
        self._times: dict[tuple[str, Path], dict[str, float]] = {}
        self._arrived: list[tuple[ConversationKey, Adapter, Place, str]] = []

    def has(self, key: ConversationKey, adapter: Adapter, place: Place) -> bool:
        match self._rows.get("\0".join(key)):
            case [str(stamp), str(id), float(modified)] if stamp == self._stamps.get(key):
                return self._modified(adapter, place, id) == modified
        return False

    def add(self, key: ConversationKey, adapter: Adapter, place: Place, id: str) -> None:
        if self._stamps.get(key):
            self._arrived.append((key, adapter, place, id))

    def save(self) -> None:
        self._times.clear()
        rows = {
            "\0".join(key): [self._stamps[key], id, self._modified(adapter, place, id)]
            for key, adapter, place, id in self._arrived
        }
        if not rows.items() <= self._rows.items():
            self._file.write(rows=self._rows | rows)

    def _modified(self, adapter: Adapter, place: Place, id: str) -> float | None:
        if (where := (adapter.name, place.cwd)) not in self._times:
            try:
                self._times[where] = {e.id: e.modified for e in adapter.conversations(place)}
            except (AgentError, OSError):
                self._times[where] = {}  # Each is then compared in full.
        return self._times[where].get(id)
