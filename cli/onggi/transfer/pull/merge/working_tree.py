"""Collects the three sides of one repository's working tree, or a plain directory's, to merge.

It reads only the files that the workspace's work can affect. No filter may run, so committed files
are converted to the form that a checkout would give them, and not the other way round.
"""

import functools
import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from onggi.transfer import plumbing
from onggi.transfer.pull import letter_case
from onggi.transfer.pull.letter_case import ExactCaseDisk
from onggi.transfer.pull.merge import layers
from onggi.transfer.pull.merge.commits import Commits
from onggi.transfer.pull.merge.filters import Filters
from onggi.transfer.pull.merge.index_merge import skips_worktree
from onggi.transfer.pull.merge.sources import Sources
from onggi_common.sync.names import is_name
from onggi_common.trees.files import DIRECTORY, LINK, Disk
from onggi_common.trees.git import git, records
from onggi_common.trees.repositories import GITLINK
from onggi_common.trees.state import Section, folders_of

_KINDS = {"100644": "file", "100755": "executable"}
_LFS_POINTER = re.compile(rb"version https://git-lfs\S+\noid sha256:([0-9a-f]{64})\nsize \d+\n")


@dataclass(frozen=True)
class Committed:
    """What git knows about a working tree. `index` reads the local index."""

    commits: Commits
    filters: Filters
    index: Callable[[], Section]


class WorkingTree:
    """`owns` tells whether this tree merges a path. All paths are relative to `root`."""

    def __init__(
        self,
        root: Path,
        prefix: str,
        owns: Callable[[str], bool],
        base: Section,
        theirs: Section,
        committed: Committed | None,
    ) -> None:
        self._root, self._prefix, self._owns = root, prefix, owns
        self._base, self._theirs, self._committed = base, theirs, committed
        self._widened = False

    def scope(self, edited: Iterable[str]) -> set[str]:
        """Gives the paths that the merge can change, from those that the workspace changed."""
        paths = set(edited)
        if self._committed:
            paths |= self._own(self._committed.commits.changed())
        self._widened = self._may_have_moved(paths)
        if self._widened:
            # The other half of a rename is a path that one side has and another lacks.
            sides = [self._listed(), self._base.keys(), self._theirs.keys()]
            sides += ({self._prefix + name for name in tree} for tree in self._trees())
            paths.update(
                filter(self._owns, set().union(*sides) - set(sides[0]).intersection(*sides))
            )
        return paths

    def merge(
        self, paths: Collection[str], ours: Section, sources: Sources
    ) -> dict[str, layers.MergedValue]:
        base, ours, theirs = (
            {path: side[path] for path in paths if path in side}
            for side in (self._base, ours, self._theirs)
        )
        trees, committed = None, self._committed
        # If nothing changed on this machine, the workspace's files are already the result.
        if committed and not (committed.commits.only_follows and ours == base):
            trees = Checkout(committed, self._prefix, sources).trees(paths)
        fixed_folders = folders_of(self._theirs.keys() - paths if self._widened else paths)
        return layers.merge((base, ours, theirs), trees, sources.versions, fixed_folders)

    def _trees(self) -> tuple[Section, ...]:
        trees = self._committed and self._committed.commits.trees
        return trees.each() if trees else ()

    def _own(self, names: Iterable[str]) -> set[str]:
        return set(filter(self._owns, (self._prefix + name for name in names)))

    def _may_have_moved(self, paths: set[str]) -> bool:
        """Whether a path or one of its folders is gone here, or such a folder is gone there."""
        folders = folders_of(paths)
        disk = ExactCaseDisk(self._root, paths | folders)
        missing = {path for path in paths if not disk.is_file_or_link(path)}
        missing |= {folder for folder in folders if not disk.is_directory(folder)}
        if not missing and all(path in self._theirs for path in paths):
            return False
        known = set(self._base).union(
            *((self._prefix + name for name in tree) for tree in self._trees()[:2])
        )
        had = folders_of(known)
        emptied = (had & folders) - folders_of(self._theirs)
        return bool(emptied or missing & known or missing & had)

    def _listed(self) -> set[str]:
        """Gives the local files that git tracks, or lists as untracked."""
        top = self._root / self._prefix
        if self._committed:
            listed = git(top, "ls-files", "-z", "--cached", "--others", "--exclude-standard")
            names: Iterable[str] = records(listed, "\0")
        else:
            names = _walk(top)
        paths = {self._prefix + name for name in names if not name.endswith("/")}
        exact = ExactCaseDisk(self._root, letter_case.case_variants(paths))
        return set(filter(exact.is_file_or_link, paths))


def _walk(top: Path) -> Iterator[str]:
    for folder, inner, names in os.walk(top):
        if ".git" in (*inner, *names):
            inner.clear()
        else:
            yield from (os.path.relpath(f"{folder}/{name}", top) for name in names)


def read_ours(disk: Disk, paths: Iterable[str], base: Section, theirs: Section) -> Section:
    """Reads the local values. A folder gets a value only if another side lists it as one."""
    found = ((path, disk.value(path)) for path in paths)
    return {
        path: value
        for path, value in found
        if value and (value != DIRECTORY or DIRECTORY in (base.get(path), theirs.get(path)))
    }


class Checkout:
    """Gives commits' entries the values that their files would have on the disk."""

    def __init__(self, committed: Committed, prefix: str, sources: Sources) -> None:
        self._committed, self._prefix, self._sources = committed, prefix, sources
        self._blobs = committed.commits.objects.blobs
        self._value = functools.cache(self._read)

    def trees(self, paths: Collection[str]) -> layers.Trees | None:
        """A path whose form on disk is unknown is left out, so it is merged without its commits."""
        committed, prefix = self._committed, self._prefix
        if not (trees := committed.commits.trees):
            return None
        names = {path.removeprefix(prefix) for path in paths}
        names = {name for name in names if any(name in tree for tree in trees.each())}
        names = {name for name in names if not skips_worktree(committed.index().get(name))}
        converted: list[Section] = [{}, {}, {}, {}]
        for name, crlf in committed.filters.line_endings(names).items():
            entries = {n: tree[name] for n, tree in enumerate(trees.each()) if name in tree}
            values = {n: self._value(entry, crlf) for n, entry in entries.items()}
            for n, value in values.items() if all(values.values()) else ():
                converted[n][prefix + name] = value
        base, ours, theirs, merged = converted
        return layers.Trees(base, ours, theirs, merged, {prefix + at for at in trees.conflicted})

    def _read(self, entry: str, crlf: bool) -> str:
        """Gives an entry's value on disk, or "" for a submodule or a missing blob."""
        mode, name = entry.split()
        if mode == GITLINK:
            return ""
        content = self._blobs.read(name)
        if mode not in _KINDS:
            target = os.fsdecode(content or b"")
            return LINK + target if is_name(target) else ""
        if content is None and self._blobs.open(name) is None:
            return ""
        pointer = _LFS_POINTER.fullmatch(content or b"")
        if pointer and self._sources.has(digest := pointer[1].decode()):
            return f"{_KINDS[mode]} {digest}"
        crlf = crlf and content is not None and plumbing.is_text(content) and b"\r" not in content

        def blocks() -> Iterator[bytes]:
            self._blobs.open(name)
            for block in self._blobs.blocks():
                yield block.replace(b"\n", b"\r\n") if crlf else block

        digest = plumbing.digest(blocks() if crlf or content is None else iter([content]))
        self._sources.offer(digest, blocks)
        return f"{_KINDS[mode]} {digest}"
