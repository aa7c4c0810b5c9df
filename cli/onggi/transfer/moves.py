"""Keeps the records that are keyed by a directory's path right when the directory moves.

Call `follow` before reading any such record. `state/places.py` notices the move, and this module
has each store of records take the new path. Nearly every command calls `follow` and finds nothing
to do, so the stores are imported only once something has moved.
"""

from pathlib import Path
from typing import TYPE_CHECKING

from onggi.state import places
from onggi.state.places import Move

if TYPE_CHECKING:
    from onggi.transfer.baseline.record import Baseline


def follow(directory: Path) -> None:
    """Updates the records of this directory, and of each one above it, if they have moved."""
    places.detect_moves(directory, _carry_records)


def prepare_transfer(directory: Path) -> None:
    """Follows moves, and gives a copy of a known directory the guards of its original."""
    follow(directory)
    for move in places.copied_from(directory):
        _carry_guards(move)


def baseline_around(directory: Path, workspace_id: str) -> "Baseline | None":
    """Gives the baseline of the innermost tree that holds the directory, wherever that moved."""
    from onggi.transfer.baseline.record import Baseline

    follow(directory)
    trees = (
        each for each in Baseline.all_of(workspace_id) if directory.is_relative_to(each.source)
    )
    return max(trees, key=lambda each: len(each.source), default=None)


def _carry_guards(move: Move) -> None:
    """The records that protect the user from a sandbox's files then apply at both paths."""
    from onggi.state import unignored
    from onggi.templates import guard

    if held_back := list(filter(None, map(move.of, unignored.recorded()))):
        unignored.replace((), held_back)
    guard.carry(move.of)


def _carry_records(move: Move, roots: list[str], *, vacated: bool) -> None:
    from onggi.state import directories
    from onggi.templates import accepted
    from onggi.transfer.baseline import record, synced_files
    from onggi.transfer.journal import store

    _carry_guards(move)
    record.carry(move.of)
    synced_files.carry(move.of)
    directories.carry(move.of, vacated=vacated)
    for root in roots:
        old, new = Path(root), Path(move.of(root) or root)
        accepted.carry(old, new)
        store.carry(old, new)
