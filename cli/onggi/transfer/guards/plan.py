"""The writes and removals that a transfer intends, from which the guards take what is unsafe."""

from collections.abc import Collection
from dataclasses import dataclass, field

from onggi_common.sync.listing import Listing
from onggi_common.sync.names import lineage


@dataclass
class Plan:
    writes: Listing = field(default_factory=dict)
    # A folder is listed after its contents.
    removals: list[str] = field(default_factory=list)
    # The other name under which a path is written, so that the original stays as it is.
    beside: dict[str, str] = field(default_factory=dict)
    # The paths that are excluded or ignored.
    left_out: list[str] = field(default_factory=list)
    # The files that may hold secrets, each with the reason.
    held_back: dict[str, str] = field(default_factory=dict)
    # These map a path to the reason. A skipped path is never synced. A refused one needs the user
    # to act, and makes the sync fail.
    skipped: dict[str, str] = field(default_factory=dict)
    refused: dict[str, str] = field(default_factory=dict)

    def withdraw(self, paths: Collection[str]) -> None:
        """Drops every change at or below these paths, and the removal of any folder above one."""
        if not paths:
            return
        withdrawn = set(paths)
        holders = {above for path in paths for above in lineage(path)}
        for path in holders.intersection(self.removals).intersection(self.writes) - withdrawn:
            self.refused[path] = "a folder is in the way"
            withdrawn.add(path)
        self.writes = {
            path: entry
            for path, entry in self.writes.items()
            if withdrawn.isdisjoint(lineage(path))
        }
        self.removals = [
            path
            for path in self.removals
            if path not in holders and withdrawn.isdisjoint(lineage(path))
        ]
