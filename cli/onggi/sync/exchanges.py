"""What each pair of files held when a teleport or a sync last made them agree.

A target that holds something else has work of its own, which a sync must not displace quietly.
"""

import fcntl
import os
from collections import defaultdict
from collections.abc import Mapping

from onggi_common.home.paths import state_directory
from onggi_common.trees.files import has_content
from onggi_common.trees.state import FILES, load_record, save_record

_REMOTE_HOME = "/home/sandbox"


def pair(here: str, there: str) -> str:
    """Names a file on this machine together with its counterpart in the workspace."""
    return f"{here}\0{os.path.normpath(os.path.join(_REMOTE_HOME, there))}"


class Exchanges:
    def __init__(self, workspace_id: str) -> None:
        self._teleports = state_directory() / "trees" / workspace_id
        self._syncs = self._teleports / "sync" / "digests.json"

    def digests(self) -> dict[str, set[str]]:
        """By pair: what the last teleport sent, and what the last sync did."""
        known = defaultdict(set)
        for record in map(load_record, self._teleports.glob("*.json")):
            for path, value in record["state"].get(FILES, {}).items():
                if has_content(value):
                    here, there = (os.path.join(record[k], path) for k in ("source", "directory"))
                    known[pair(here, there)].add(value.partition(" ")[2])
        for name, digest in load_record(self._syncs).get("digests", {}).items():
            known[name].add(digest)
        return dict(known)

    def remember(self, digests: Mapping[str, str]) -> None:
        if not digests:
            return
        self._syncs.parent.mkdir(parents=True, exist_ok=True)
        with self._syncs.with_suffix(".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            earlier = load_record(self._syncs).get("digests", {})
            save_record(self._syncs, digests={**earlier, **digests})
