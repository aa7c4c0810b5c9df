"""What each pair of files held when a teleport, a sync or a pull last made them agree.

A target that holds something else has work of its own, which a sync must not displace quietly.
For a file at its own place in a teleported tree, the teleport's record is read and written, so
that all three compare with the same state. Other pairs have a record of their own.
"""

import os
from collections.abc import Mapping
from pathlib import Path

from onggi.pulling.contents import Contents
from onggi.trees import folders
from onggi_common.home.files import holding
from onggi_common.sandbox import SANDBOX_HOME
from onggi_common.trees.files import has_content
from onggi_common.trees.state import FILES, Edits, changed, load_record, save_record


def pair(here: str, there: str) -> str:
    """Names a file on this machine together with its counterpart in the workspace."""
    return f"{here}\0{os.path.normpath(os.path.join(SANDBOX_HOME, there))}"


class Exchanges:
    def __init__(self, workspace_id: str) -> None:
        self._teleports = folders.of_workspace(workspace_id)
        self._syncs = self._teleports / "sync" / "digests.json"

    def digests(self) -> dict[str, str]:
        known: dict[str, str] = load_record(self._syncs).get("digests", {})
        for record in map(load_record, self._teleports.glob("*.json")):
            for path, value in record["state"].get(FILES, {}).items():
                if has_content(value):
                    here, there = (os.path.join(record[k], path) for k in ("source", "directory"))
                    known[pair(here, there)] = value.partition(" ")[2]
        return known

    def remember(self, agreed: Mapping[str, str | None]) -> None:
        """Takes, by pair, the values of `onggi_common.trees.state`; None for what is gone."""
        if not agreed:
            return
        self._syncs.parent.mkdir(parents=True, exist_ok=True)
        with holding(self._syncs.with_suffix(".lock")):
            digests = load_record(self._syncs).get("digests", {})
            for name, value in agreed.items():
                if value and has_content(value):
                    digests[name] = value.partition(" ")[2]
            save_record(self._syncs, digests=digests)
            for path in self._teleports.glob("*.json"):
                _move_on(path, agreed)


def _move_on(record_path: Path, agreed: Mapping[str, str | None]) -> None:
    record = load_record(record_path)
    edits: Edits = {}
    for name, value in agreed.items():
        here = name.partition("\0")[0]
        path = here.removeprefix(os.path.join(record["source"], ""))
        if path != here and name == pair(here, os.path.join(record["directory"], path)):
            edits[path] = value
    if edits:
        known = record["state"].get(FILES, {})
        new = (Path(record["source"], path) for path in edits if edits[path] != known.get(path))
        Contents(record_path.parent.name).keep(new)
        record["state"] = changed(record["state"], {FILES: edits})
        record["stamps"] = {p: s for p, s in record.get("stamps", {}).items() if p not in edits}
        # The workspace's record learns of these at the next teleport: its disk may be full now.
        record["synced"] = sorted({*record.get("synced", ()), *edits})
        save_record(record_path, **record)
