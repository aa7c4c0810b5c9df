"""Merges one layer of uncommitted work, the index or the working tree, on top of merged commits.

There are three sides: the base (what was last exchanged), ours and theirs. Each has a commit, and
a layer that may differ from it. Git has already merged the commits. Each side's uncommitted work
is first carried onto that result, as `git stash; git merge; git stash pop` would carry it, and only
then are the sides merged. So a path that is clean at both ends gets exactly what git gave it, and
work that one end committed is not undone because the other end no longer has it uncommitted.
"""

import enum
from collections.abc import Collection
from dataclasses import dataclass, replace

from onggi.transfer.pull.merge.renames import Paths, Renames
from onggi.transfer.pull.merge.versions import Versions
from onggi_common.trees.state import Section, folders_of


@dataclass(frozen=True)
class Trees:
    """The commits of the base, ours and theirs, and what git made of the last two."""

    base: Section
    ours: Section
    theirs: Section
    merged: Section
    # Paths at which `merged` holds a conflict.
    conflicted: Collection[str] = ()

    def each(self) -> tuple[Section, Section, Section, Section]:
        return self.base, self.ours, self.theirs, self.merged


class Conflict(enum.Enum):
    MARKED = "the value holds both sides"
    WHOLE = "the value is ours, since the sides cannot be merged by lines"
    RENAMED_TWICE = "each end gave it another name"
    RENAMED_AND_DELETED = "one end renamed it, and the other deleted it"


@dataclass(frozen=True)
class MergedValue:
    value: str | None
    # The file's path in the base, ours and theirs, and the three values that were merged.
    paths: Paths
    sides: tuple[str | None, str | None, str | None] = (None, None, None)
    conflict: Conflict | None = None


@dataclass(frozen=True)
class _Carried:
    """One side's file, after it was carried onto the merged commits."""

    value: str | None
    # Its path and value before it was carried.
    path: str
    own: str | None
    # Whether it was carried without a conflict, and whether the commits conflict in this file.
    clean: bool = True
    on_conflict: bool = False


def merge(
    sides: tuple[Section, Section, Section],
    trees: Trees | None,
    versions: Versions,
    fixed_folders: Collection[str] = (),
) -> dict[str, MergedValue]:
    """Gives a result for each path that differs somewhere. A value of None removes the path."""
    everything = (*sides, *(trees.each() if trees else ()))
    first = everything[0]
    differing = {path for each in everything[1:] for path, _ in each.items() ^ first.items()}
    renames = Renames(versions, {*fixed_folders, *folders_of(first.keys() - differing)})
    narrow = [{path: each[path] for path in differing if path in each} for each in everything]
    layers, commits = narrow[:3], narrow[3:]
    if trees:
        merged, dirty = commits.pop(), layers != commits
        commits = _with_new_files(commits, layers, merged, renames)
        carrier = _Carrier(merged, trees.conflicted, versions, renames, thorough=dirty)
        carried = [carrier.carry(commits[n], layers[n], yielding=n == 0) for n in range(3)]
    else:
        carried = [{at: _Carried(value, at, value) for at, value in it.items()} for it in layers]

    values = [{at: file.value for at, file in side.items() if file.value} for side in carried]
    # A path on which both ends agree is kept out of rename detection, which could only undo that.
    agreed = {at for at, _ in values[1].items() & values[2].items()}
    renames = Renames(versions, {*renames.fixed_folders, *folders_of(agreed)})
    rest = ({at: value for at, value in each.items() if at not in agreed} for each in values)
    base, ours, theirs = rest
    files = renames.align(base, ours, theirs) | {at: (at, at, at) for at in agreed}
    results = {at: MergedValue(None, (at, at, at)) for at in layers[1]}
    for path, paths in files.items():
        file = [
            side.get(at) or _Carried(None, at, None)
            for side, at in zip(carried, paths, strict=True)
        ]
        results[path] = _merge_file(versions, *file)
        if not (path in agreed or results[path].conflict):
            results[path] = _check_names(results[path], *file)
    return results


def _with_new_files(
    commits: list[Section], layers: list[Section], merged: Section, renames: Renames
) -> list[Section]:
    """Adds the base's new files that have since been committed, for each side that still has one.

    Without this common origin, a rename at one end would turn such a file into two.
    """
    base = layers[0]
    new = {path: base[path] for path in base.keys() - commits[0].keys()}
    if not new or commits[0] == merged:
        return commits
    for path in renames.find(commits[0], base).values():
        del new[path]  # It is a rename of a file in the commit.
    moves = [
        renames.find(new, {at: it for at, it in layer.items() if at in new or at not in base})
        for layer in layers
    ]
    extended = [dict(commit) for commit in commits]
    for path, value in new.items():
        names = [moved.get(path, path) for moved in moves]
        if committed := [name for name in names if name in merged]:
            for commit, layer, name in zip(extended, layers, names, strict=True):
                if name in layer and not any(each in commit for each in (name, *committed)):
                    commit[path] = value
    return extended


@dataclass(frozen=True)
class _Carrier:
    merged: Section
    conflicted: Collection[str]
    versions: Versions
    renames: Renames
    thorough: bool

    def carry(self, commit: Section, layer: Section, yielding: bool) -> dict[str, _Carried]:
        """Carries a layer onto the merged commits.

        In a conflict it wins, unless it is `yielding`.
        """
        if commit == self.merged:
            return {path: _Carried(value, path, value) for path, value in layer.items()}
        files = self.renames.align(commit, layer, self.merged, self.thorough)
        carried = {}
        for path, (was, at, goes) in files.items():
            old, own, new = commit.get(was), layer.get(at), self.merged.get(goes)
            value, clean, _ = self.versions.merge(old, own, new, "theirs" if yielding else "ours")
            if not yielding and not value and (at != was or goes != was):
                value, clean = own, False  # One renamed it and the other deleted it.
            on_conflict = own != old and goes in self.conflicted
            carried[path] = _Carried(value, at, own, clean, on_conflict)
        return carried


def _merge_file(
    versions: Versions, base: _Carried, ours: _Carried, theirs: _Carried
) -> MergedValue:
    paths = base.path, ours.path, theirs.path
    sides = base.value, ours.value, theirs.value
    if ours.on_conflict or theirs.on_conflict:
        # Edits cannot be carried onto conflict markers, so the files are merged as they were.
        sides = base.own, ours.own, theirs.own
    elif not (ours.clean and theirs.clean):
        # An edit that won over a commit must still be compared with that commit's change. So the
        # base gets only the changes that the two ends got when they were carried.
        start = base.own
        for side in (ours, theirs):
            start = versions.merge(side.own, start, side.value, "theirs").value
        sides = start, ours.value, theirs.value
    merged = versions.merge(*sides)
    conflict = None if merged.clean else Conflict.MARKED if merged.marked else Conflict.WHOLE
    return MergedValue(merged.value, paths, sides, conflict)


def _check_names(
    result: MergedValue, base: _Carried, ours: _Carried, theirs: _Carried
) -> MergedValue:
    renamed = [side for side in (ours, theirs) if base.own and side.own and side.path != base.path]
    if len(renamed) == 2 and ours.path != theirs.path:
        return replace(result, conflict=Conflict.RENAMED_TWICE)
    if renamed and renamed[0].value and not (ours.own and theirs.own):
        return replace(result, value=renamed[0].value, conflict=Conflict.RENAMED_AND_DELETED)
    return result
