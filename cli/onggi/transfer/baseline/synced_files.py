"""What each pair of files held when a teleport, a sync or a pull last made them agree.

A target that holds something else has work of its own, which a sync must not displace quietly.
For a file at its own place in a teleported tree, the teleport's record is read and written, so
that all three compare with the same state. Other pairs have a record of their own.
"""

import os
from collections.abc import Callable, Mapping
from pathlib import Path

from onggi.state import folders, json_file
from onggi.transfer.baseline.contents import Contents
from onggi.transfer.baseline.record import Exchanged
from onggi.transfer.journal.retention import prune_copies
from onggi_common.home.files import holding
from onggi_common.sandbox import SANDBOX_HOME
from onggi_common.trees.files import has_content
from onggi_common.trees.state import FILES, Edits, changed, save_record

_SYNCS = "sync/digests.json"


def pair(here: str, there: str) -> str:
    """Names a file on this machine together with its counterpart in the workspace."""
    return f"{here}\0{os.path.normpath(os.path.join(SANDBOX_HOME, there))}"


class Exchanges:
    def __init__(self, workspace_id: str) -> None:
        self._workspace_id = workspace_id
        self._syncs = folders.of_workspace(workspace_id) / _SYNCS

    def digests(self) -> dict[str, str]:
        known = _load(self._syncs)
        for tree in Exchanged.all_of(self._workspace_id):
            for path, value in tree.state().get(FILES, {}).items():
                if has_content(value):
                    here, there = (os.path.join(top, path) for top in (tree.source, tree.directory))
                    known[pair(here, there)] = value.partition(" ")[2]
        return known

    def remember(self, agreed: Mapping[str, str | None], *, came_home: bool) -> None:
        """Takes, by pair, the values of `onggi_common.trees.state`; None for what is gone."""
        if not agreed:
            return
        self._syncs.parent.mkdir(parents=True, exist_ok=True)
        with holding(self._syncs.with_suffix(".lock")):
            digests = _load(self._syncs)
            for name, value in agreed.items():
                if value and has_content(value):
                    digests[name] = value.partition(" ")[2]
            save_record(self._syncs, digests=digests)
            for tree in Exchanged.all_of(self._workspace_id):
                _move_on(tree, agreed, came_home)
        prune_copies(self._workspace_id)


def carry(moved: Callable[[str], str | None]) -> None:
    """Gives each pair the present path of its file on this machine."""
    for path in folders.all_trees().glob(f"**/{_SYNCS}"):
        with holding(path.with_suffix(".lock")):
            old = _load(path)
            new = {name: digest for name, digest in old.items() if not moved(name)}
            new |= {to: digest for name, digest in old.items() if (to := moved(name))}
            if new != old:
                save_record(path, digests=new)


def _load(path: Path) -> dict[str, str]:
    consequence = "A sync will take files that differ for work of their own, and keep a backup."
    digests: dict[str, str] = json_file.load(path, {"digests": dict}, consequence).get(
        "digests", {}
    )
    return digests


def _move_on(tree: Exchanged, agreed: Mapping[str, str | None], came_home: bool) -> None:
    edits: Edits = {}
    for name, value in agreed.items():
        here = name.partition("\0")[0]
        path = here.removeprefix(os.path.join(tree.source, ""))
        if path != here and name == pair(here, os.path.join(tree.directory, path)):
            edits[path] = value
    if edits and (record := tree.record()):
        known = record["state"].get(FILES, {})
        new = (Path(tree.source, path) for path in edits if edits[path] != known.get(path))
        Contents(tree.workspace_id).keep(new)
        if came_home:
            # As after a pull, the workspace keeps these if a teleport takes them away again.
            tree.move({FILES: edits})
            return
        record["state"] = changed(record["state"], {FILES: edits})
        record["stamps"] = {p: s for p, s in record["stamps"].items() if p not in edits}
        # The workspace's record learns of these at the next teleport: its disk may be full now.
        record["synced"] = sorted({*record.get("synced", ()), *edits})
        tree.save(**record)
