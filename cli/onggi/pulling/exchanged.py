"""The record of the state last exchanged, as a pull reads it and moves it on.

The sandbox's copy learns of a pull at the next teleport, so neither a crash nor an undo made
offline can leave the two ends disagreeing.
"""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

from onggi.trees import folders
from onggi_common.trees.state import FILES, Changes, State, changed, load_record, save_record
from onggi_common.trees.wire import exchange_name


@dataclass(frozen=True)
class Exchanged:
    workspace_id: str
    # The tree's top on this machine, and in the workspace.
    source: str
    directory: str

    @classmethod
    def all_of(cls, workspace_id: str) -> list[Self]:
        """One for each tree that went from this machine to the workspace."""
        paths = sorted(folders.of_workspace(workspace_id).glob("*.json"))
        records = filter(None, map(load_record, paths))
        return [cls(workspace_id, each["source"], each["directory"]) for each in records]

    def to_json(self) -> dict[str, str]:
        return asdict(self)

    def state(self) -> State:
        state: State = load_record(self._path).get("state", {})
        return state

    def begin(self, state: State) -> None:
        """For a tree that no teleport sent. The sandbox has no record, so none is in step."""
        facts = {"source": self.source, "directory": self.directory, "exchange": "adopted"}
        save_record(self._path, **facts, state=state, stamps={})

    def move(self, changes: Changes) -> None:
        record = load_record(self._path)
        if not record or (state := changed(record["state"], changes)) == record["state"]:
            return
        files, pulled = changes.get(FILES, {}), record.get("pulled", {})
        stamps = {path: stamp for path, stamp in record["stamps"].items() if path not in files}
        for section, edits in changes.items():
            pulled[section] = sorted({*pulled.get(section, ()), *edits})
        save_record(self._path, **record | {"state": state, "stamps": stamps, "pulled": pulled})

    @property
    def _path(self) -> Path:
        name = f"{exchange_name(self.directory)}.json"
        return folders.of_workspace(self.workspace_id) / name
