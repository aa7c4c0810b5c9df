"""Finds which paths in three trees are the same file, following renames as git does."""

import os
import tempfile
from collections import Counter, defaultdict
from collections.abc import Collection
from pathlib import Path
from posixpath import basename

from onggi.transfer import plumbing
from onggi.transfer.pull.merge.versions import Versions, content_name
from onggi_common.sync.names import parent
from onggi_common.trees.files import DIRECTORY
from onggi_common.trees.git import git, records
from onggi_common.trees.state import Section, folders_of, parents

# This is git's merge.renameLimit. With more files on both sides, only unchanged ones are paired.
_MOST_COMPARED = 7000
# A file's path in the base, in ours and in theirs. A side that lacks it has the base's path.
Paths = tuple[str, str, str]
_Items = tuple[tuple[str, str], ...]


class Renames:
    """`fixed_folders` exist on every side, because they hold files that are not being merged."""

    def __init__(self, versions: Versions, fixed_folders: Collection[str]) -> None:
        self._versions, self.fixed_folders = versions, fixed_folders
        self._compared: dict[tuple[_Items, _Items], Section] = {}

    def align(
        self, base: Section, ours: Section, theirs: Section, thorough: bool = False
    ) -> dict[str, Paths]:
        """Gives each file's three paths, keyed by its final path. Ours wins if both renamed it.

        Contents are compared only if the other side has changes to carry, or if `thorough` is set.
        """
        here = self.find(base, ours, thorough or theirs != base)
        there = self.find(base, theirs, thorough or ours != base)
        moved_here, moved_there = self._folder_moves(here, ours), self._folder_moves(there, theirs)
        # A rename onto another file of the other side counts as a deletion and a new file.
        here, there = (
            {old: new for old, new in found.items() if new not in other or also.get(old) == new}
            for found, other, also in ((here, theirs, there), (there, ours, here))
        )
        files = {}
        for path in base:
            mine, yours = here.get(path, path), there.get(path, path)
            # A name that someone chose wins over one that only results from a moved folder.
            chosen = yours not in (path, _follow(path, moved_there))
            yields = mine == path or (chosen and mine == _follow(path, moved_here))
            files[yours if yields else mine] = path, mine, yours
        for path in (ours | theirs).keys() - base.keys() - {*here.values(), *there.values()}:
            files[path] = path, path, path
        for side, other, moves in ((ours, theirs, moved_there), (theirs, ours, moved_here)):
            for path in sorted(side.keys() - base.keys() - other.keys()) if moves else ():
                new = _follow(path, moves)
                if path in files and new not in files and new not in base:
                    files[new] = files.pop(path)
        return files

    def find(self, base: Section, side: Section, compare: bool = True) -> Section:
        """Gives the new path of each renamed file, by its old path."""
        gone, new = (
            {path: value for path, value in sorted(one.items()) if path not in other}
            for one, other in ((base, side), (side, base))
        )
        if not (gone and new):
            return {}
        found = self._unchanged(gone, new)
        arrived = set(found.values())
        key = (
            tuple((path, value) for path, value in gone.items() if path not in found),
            tuple((path, value) for path, value in new.items() if path not in arrived),
        )
        if not (compare and all(key) and len(key[0]) * len(key[1]) <= _MOST_COMPARED**2):
            return found
        if key not in self._compared:
            self._compared[key] = self._similar(*key)
        return found | self._compared[key]

    def _unchanged(self, gone: Section, new: Section) -> Section:
        found: Section = {}
        # Of several files with one content, those that kept their name are paired first.
        for label in (basename, lambda _: ""):
            waiting: dict[tuple[str, str], list[str]] = defaultdict(list)
            for path, value in reversed(gone.items()):
                content = content_name(value) or value
                if path not in found and content not in (DIRECTORY, self._versions.empty):
                    waiting[content, label(path)].append(path)
            arrived = set(found.values())
            for path, value in new.items():
                sources = waiting.get((content_name(value) or value, label(path)))
                if sources and path not in arrived:
                    found[sources.pop()] = path
        return found

    def _similar(self, gone: _Items, new: _Items) -> Section:
        with tempfile.TemporaryDirectory() as scratch:
            copies: Section = {}
            for side, items in (("a", gone), ("b", new)):
                Path(scratch, side).mkdir()
                for path, value in items:
                    name = content_name(value)
                    if content := name and self._versions.read(name):
                        # Git prefers a file of the same name, so the copy's name is made from it.
                        copy = f"{side}/{len(copies)}/{os.fsencode(basename(path)).hex()[-200:]}"
                        Path(scratch, copy).parent.mkdir()
                        Path(scratch, copy).write_bytes(content)
                        copies[copy] = path
            options = ("--no-index", "-M", "-l0", "--diff-filter=R", "--name-status", "-z")
            env = plumbing.NO_CONFIG | {"GIT_DIR": os.devnull}
            listed = git(Path(scratch), "diff", *options, "a", "b", env=env, absent_ok=True)
        fields = records(listed, "\0")
        return {copies[a]: copies[b] for a, b in zip(fields[1::3], fields[2::3], strict=True)}

    def _folder_moves(self, renames: Section, side: Section) -> Section:
        """A folder that is gone counts as moved to wherever most of its files went."""
        staying = folders_of(side) if renames else ()
        votes: dict[str, Counter[str]] = defaultdict(Counter)
        for source, target in renames.items():
            old, new = parent(source), parent(target)
            while old and old not in staying and old not in self.fixed_folders:
                votes[old][new] += 1
                if basename(old) != basename(new):
                    break
                old, new = parent(old), parent(new)
        ranked = {old: counts.most_common(2) for old, counts in votes.items()}
        return {
            old: top[0][0] for old, top in ranked.items() if not top[1:] or top[0][1] > top[1][1]
        }


def _follow(path: str, moves: Section) -> str:
    old = next((each for each in parents(path) if each in moves), None)
    return path if old is None else (moves[old] + path.removeprefix(old)).removeprefix("/")
