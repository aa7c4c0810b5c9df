"""The writes and removals that a transfer intends, from which the guards take what is unsafe."""

from collections.abc import Collection
from dataclasses import dataclass, field

from onggi_common.sync.listing import Listing
from onggi_common.sync.names import lineage


@dataclass
class Plan:
    writes: Listing = field(default_factory=dict)
    # A folder comes after what it holds.
    removals: list[str] = field(default_factory=list)
    # Written under another name, to leave the original as it is.
    beside: dict[str, str] = field(default_factory=dict)
    # Excluded or ignored.
    left_out: list[str] = field(default_factory=list)
    # Files that may hold secrets, with the reason to think so.
    held_back: dict[str, str] = field(default_factory=dict)
    # With reasons. What is skipped never syncs; what is refused needs the user, and fails the sync.
    skipped: dict[str, str] = field(default_factory=dict)
    refused: dict[str, str] = field(default_factory=dict)

    def withdraw(self, paths: Collection[str]) -> None:
        """Change nothing at or below these paths, nor remove a folder that holds one."""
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
