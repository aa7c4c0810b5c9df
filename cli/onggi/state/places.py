"""Notices that a directory with records has moved, or that another has taken its path.

Records are keyed by path. So each directory that has records is remembered here, with its inode and
its landmarks. The inode alone is not enough, since a new directory often gets the inode of one that
was just removed. `transfer/moves.py` updates the records when a move is found.
"""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from onggi.state.json_file import JsonFile
from onggi_common.home.files import holding
from onggi_common.home.paths import state_directory
from onggi_common.trees.landmarks import DirectoryTimes, Landmarks, landmarks
from onggi_common.trees.wire import exchange_name

_SHAPE = {"path": str, "inode": int, "git": bool, "landmarks": dict}


@dataclass(frozen=True)
class Move:
    old: str
    new: str

    def of(self, path: str) -> str | None:
        """Gives the path's new location, or None if it did not move."""
        if path == self.old or path.startswith(f"{self.old}/"):
            return self.new + path.removeprefix(self.old)
        return None


class CarryRecords(Protocol):
    def __call__(self, move: Move, roots: list[str], *, vacated: bool) -> None:
        """`roots` are the trees that moved. Unless `vacated`, the old path is still in use."""


@dataclass(frozen=True)
class _Place:
    path: str
    inode: int
    git: bool
    landmarks: Landmarks

    @property
    def file(self) -> Path:
        return _folder() / f"{self.inode}-{exchange_name(self.path)}.json"

    def save(self) -> None:
        _file(self.file).write(**vars(self))

    def is_at(self, directory: Path) -> bool:
        return bool(DirectoryTimes(directory).matches(self.landmarks))


def remember(directory: Path) -> None:
    """Remembers the directory's identity. Call `moves.follow` first."""
    if not (inode := _inode(directory := directory.resolve())):
        return
    known = _at(directory)
    for each in known:
        # While most of the landmarks still match, the record need not be written again.
        matches = DirectoryTimes(directory).matches(each.landmarks)
        if each.inode == inode and 2 * matches > len(each.landmarks):
            return
    place = _Place(str(directory), inode, (directory / ".git").exists(), landmarks(directory))
    place.save()
    for each in known:
        if each.file != place.file:
            each.file.unlink(missing_ok=True)


def detect_moves(directory: Path, carry: CarryRecords) -> None:
    """Calls `carry` for each move that involves this directory or one above it."""
    if not _folder().is_dir():
        return
    directory = directory.resolve()
    with holding(_folder() / "lock"):
        names = "\n".join(("", *os.listdir(_folder())))
        for each in (*reversed(directory.parents), directory):
            if f"\n{_inode(each)}-" in names or exchange_name(str(each)) in names:
                _detect_move(each, carry)


def copied_from(directory: Path) -> list[Move]:
    """Gives a move from each original, if the directory is a copy with no records of its own."""
    return [] if _at(directory) else [Move(each, str(directory)) for each in originals(directory)]


def originals(directory: Path) -> list[str]:
    """Gives the paths that this directory was copied from, as by a move to another disk.

    A copy may be an old backup, so it must not take over its original's baseline.
    """
    times = DirectoryTimes(directory)
    return [each.path for each in _matching("*") if times.matches(each.landmarks)]


def paths() -> list[str]:
    return [each.path for each in _matching("*")]


def _detect_move(directory: Path, carry: CarryRecords) -> None:
    inode = _inode(directory)
    arrivals = [
        each
        for each in _matching(f"{inode}-*")
        if each.path != str(directory)
        and each.is_at(directory)
        # A mount that shows it in two places is not a move, but a move may leave a symlink behind.
        and (_inode(Path(each.path)) != inode or os.path.realpath(each.path) != each.path)
    ]
    for each in _at(directory):
        is_new_clone = each.git and (directory / ".git").exists() and not each.is_at(directory)
        if arrivals or is_new_clone:
            # The displaced directory may turn up elsewhere. Its records wait under this name until
            # then.
            _move(each.path, f"{each.path} (earlier, {os.urandom(4).hex()})", carry, vacated=False)
    if arrivals:
        _move(arrivals[0].path, str(directory), carry, vacated=True)


def _move(old: str, new: str, carry: CarryRecords, *, vacated: bool) -> None:
    move = Move(old, new)
    inside = [(each, path) for each in _matching("*") if (path := move.of(each.path))]
    carry(move, [each.path for each, _ in inside], vacated=vacated)
    # The places are updated last, so that the next command repeats a move that was cut short.
    for each, path in inside:
        moved = _Place(path, each.inode, each.git, each.landmarks)
        moved.save()
        each.file.unlink(missing_ok=True)


def _at(directory: Path) -> list[_Place]:
    return _matching(f"*-{exchange_name(str(directory))}")


def _matching(pattern: str) -> list[_Place]:
    records = (_file(each).read() for each in _folder().glob(f"{pattern}.json"))
    return [_Place(*map(each.__getitem__, _SHAPE)) for each in records if each]


def _file(path: Path) -> JsonFile:
    advice = "If you have just moved a project, name its workspace: `onggi pull REF`."
    return JsonFile(path, advice, _SHAPE)


def _inode(directory: Path) -> int | None:
    try:
        return directory.stat().st_ino
    except OSError:
        return None


def _folder() -> Path:
    return state_directory() / "places-v1"
