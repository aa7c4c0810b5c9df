"""Gives every record that goes by a directory's path the directory's new one."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from onggi.state import directories, unignored
from onggi.templates import accepted, guard
from onggi.transfer.baseline import record, synced_files
from onggi.transfer.journal import store


@dataclass(frozen=True)
class Move:
    old: str
    new: str

    def of(self, path: str) -> str | None:
        """Where the path is now; None if it did not move."""
        if path == self.old or path.startswith(f"{self.old}/"):
            return self.new + path.removeprefix(self.old)
        return None


def carry_guards(move: Move) -> None:
    """What protects the user from a sandbox's files goes on holding for the old path as well."""
    if held_back := list(filter(None, map(move.of, unignored.recorded()))):
        unignored.replace((), held_back)
    guard.carry(move.of)


def carry_records(move: Move, roots: Iterable[str], *, vacated: bool) -> None:
    """`roots` are the trees that moved. Unless `vacated`, another directory has the old path."""
    carry_guards(move)
    record.carry(move.of)
    synced_files.carry(move.of)
    directories.carry(move.of, vacated=vacated)
    for root in roots:
        old, new = Path(root), Path(move.of(root) or root)
        accepted.carry(old, new)
        store.carry(old, new)
