"""Remembers what each pair of files held when a teleport, a sync or a pull last made them equal.

A target that now holds something else has been edited, and a sync must report that when it replaces
it. A file at its own place in a teleported tree uses that tree's baseline, so that all three
transfers compare with the same state. Other pairs are kept in a record of their own.
"""

import os
from collections.abc import Callable, Mapping
from pathlib import Path

from onggi.state import folders
from onggi.state.json_file import JsonFile
from onggi.transfer.baseline.contents import Contents, prune_copies
from onggi.transfer.baseline.record import Baseline
from onggi_common.home.files import holding
from onggi_common.sandbox import SANDBOX_HOME
from onggi_common.trees.files import has_content
from onggi_common.trees.state import FILES, Edits

_SYNCS = "sync/digests.json"


def pair(here: str, there: str) -> str:
    """Names a file on this machine together with its counterpart in the workspace."""
    return f"{here}\0{os.path.normpath(os.path.join(SANDBOX_HOME, there))}"


class SyncedFiles:
    def __init__(self, workspace_id: str) -> None:
        self._workspace_id = workspace_id
        self._syncs = folders.of_workspace(workspace_id) / _SYNCS

    def digests(self) -> dict[str, str]:
        known = _load(self._syncs)
        for tree in Baseline.all_of(self._workspace_id):
            for path, value in tree.state().get(FILES, {}).items():
                if has_content(value):
                    here, there = (os.path.join(top, path) for top in (tree.source, tree.directory))
                    known[pair(here, there)] = value.partition(" ")[2]
        return known

    def remember(self, agreed: Mapping[str, str | None], *, came_home: bool) -> None:
        """`agreed` maps each pair to its value in a tree's state, or to None if deleted."""
        if not agreed:
            return
        self._syncs.parent.mkdir(parents=True, exist_ok=True)
        with holding(self._syncs.with_suffix(".lock")):
            digests = _load(self._syncs)
            for name, value in agreed.items():
                if value and has_content(value):
                    digests[name] = value.partition(" ")[2]
            _file(self._syncs).write(digests=digests)
            for tree in Baseline.all_of(self._workspace_id):
                _update_baseline(tree, agreed, came_home)
        prune_copies(self._workspace_id)


def carry(moved: Callable[[str], str | None]) -> None:
    """Updates the local path in every pair after a move."""
    for path in folders.all_trees().glob(f"**/{_SYNCS}"):
        with holding(path.with_suffix(".lock")):
            old = _load(path)
            new = {name: digest for name, digest in old.items() if not moved(name)}
            new |= {to: digest for name, digest in old.items() if (to := moved(name))}
            if new != old:
                _file(path).write(digests=new)


def _load(path: Path) -> dict[str, str]:
    digests: dict[str, str] = _file(path).read().get("digests", {})
    return digests


def _file(path: Path) -> JsonFile:
    advice = "A sync will take files that differ for work of their own, and keep a backup."
    return JsonFile(path, advice, {"digests": dict})


def _update_baseline(tree: Baseline, agreed: Mapping[str, str | None], came_home: bool) -> None:
    edits: Edits = {}
    for name, value in agreed.items():
        here = name.partition("\0")[0]
        path = here.removeprefix(os.path.join(tree.source, ""))
        if path != here and name == pair(here, os.path.join(tree.directory, path)):
            edits[path] = value
    if edits and (record := tree.read()):
        new = (Path(tree.source, path) for path in edits if edits[path] != record.files.get(path))
        Contents(tree.workspace_id).keep(new)
        if came_home:
            # The workspace then keeps a backup of these if a teleport later takes them away.
            tree.record_pull({FILES: edits})
        else:
            tree.record_sync_up(edits)
