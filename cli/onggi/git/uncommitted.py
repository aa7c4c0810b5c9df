"""Reads a repository's uncommitted content, which is the only content that can be held back."""

import os
import stat
from collections.abc import Collection, Iterator, Mapping
from functools import cached_property
from typing import TypeGuard

from onggi_common.trees.files import Disk
from onggi_common.trees.git import Repository, records, terminated, tree_entries
from onggi_common.trees.repositories import ASSUME_UNCHANGED, INTENT_TO_ADD, SKIP_WORKTREE
from onggi_common.trees.state import Section

# While one of these commits is being applied, its files look like uncommitted work.
_COMMITS = ("HEAD", "MERGE_HEAD", "CHERRY_PICK_HEAD", "REBASE_HEAD", "REVERT_HEAD^")
_AT_A_TIME = 100


class Uncommitted:
    """Names are relative to the repository.

    `filtered` is as in a `Description`, and a blob of more than `largest_bytes` is not read.
    """

    def __init__(
        self,
        repository: Repository,
        status: Mapping[str, str],
        index: Section,
        filtered: Mapping[str, list[str]],
        largest_bytes: int,
    ) -> None:
        self._largest_bytes = largest_bytes
        self._repository, self._status, self.index = repository, status, index
        self.hidden = self._hidden_edits()
        # Under a filter such as git-crypt's, the file on disk differs from what git has stored.
        unfiltered = (name for key, names in filtered.items() if key != "lfs" for name in names)
        self.changed = (status.keys() & index.keys()).union(self.hidden, unfiltered)

    def is_staged(self, name: str) -> bool:
        """Whether the index holds a version of the file that may be in no commit."""
        return self._status.get(name, " ")[0] in "AMT" and _is_file(self.index[name])

    def staged_apart(self) -> Iterator[tuple[str, bytes]]:
        """Gives the staged versions that differ from the files on disk."""
        names = [
            name
            for name in filter(self.is_staged, self.changed)
            if self._status[name][1] != " " or name in self.hidden
        ]
        return self._read([(name, _blob_of(self.index[name])) for name in names] + self._sides())

    def stashed(self, commit: str) -> Iterator[tuple[str, bytes]]:
        """Gives the versions that a stash adds to its base, in the working tree and the index."""
        versions = []
        for tree in (commit, f"{commit}^2"):
            changes = self._repository.git("diff-tree", "-r", "-z", f"{commit}^", tree)
            listed = records(changes, "\0")
            for fields, name in zip(listed[::2], listed[1::2], strict=True):
                _, mode, _, blob, _ = fields.split()
                versions += [(name, blob)] if mode.startswith("100") else []
        return self._read(versions)

    def is_new(self, name: str) -> bool:
        """Whether no commit has the file, under this name or as the start of a rename."""
        if name not in self.index:
            return True
        moved = self._status.get(name) == "A " and _blob_of(self.index[name]) in self._removed
        return not (moved or any(name in tree for tree in self._trees))

    def committed(self, name: str) -> Iterator[bytes]:
        """Gives the file's committed versions."""
        blobs = {_blob_of(tree[name]) for tree in self._trees if _is_file(tree.get(name))}
        return self._blobs(list(blobs))

    def removed(self) -> Iterator[bytes]:
        """Gives the content of files deleted since the last commit, which may have moved."""
        return self._blobs(list(self._removed))

    def committed_entry(self, name: str) -> str | None:
        """Gives the entry that the index would hold if nothing were staged."""
        return self._trees[0].get(name)

    def content(self, name: str, entry: str | None) -> bytes | None:
        """Gives an index entry's content if it is a file.

        For a conflict it gives HEAD's version.
        """
        entry = self.committed_entry(name) if entry and "\n" in entry else entry
        if not _is_file(entry):
            return None
        return os.fsencode(self._repository.git("cat-file", "blob", _blob_of(entry)))

    def _sides(self) -> list[tuple[str, str]]:
        """Gives the sides of conflicts that are in no commit, as after `git stash pop`."""
        sides = [
            (name, _blob_of(side))
            for name in self.changed
            for side in self.index[name].split("\n")
            if side.endswith((" 2", " 3")) and _is_file(side)
        ]
        if not sides:
            return []
        committed = {_blob_of(entry) for tree in self._trees for entry in tree.values()}
        return [(name, blob) for name, blob in sides if blob not in committed]

    def _read(self, versions: list[tuple[str, str]]) -> Iterator[tuple[str, bytes]]:
        contents = self._blobs([blob for _, blob in versions])
        return zip((name for name, _ in versions), contents, strict=True)

    @cached_property
    def _removed(self) -> set[str]:
        gone = [name for name, codes in self._status.items() if "D" in codes]
        return {_blob_of(entry) for entry in filter(_is_file, map(self.committed_entry, gone))}

    @cached_property
    def _trees(self) -> list[Section]:
        """The trees of `_COMMITS`. HEAD's comes first, and is empty before the first commit."""
        asked = terminated(f"{commit}^{{tree}}" for commit in _COMMITS)
        found = self._repository.git("cat-file", "--batch-check=%(objectname)", stdin=asked)
        trees: list[Section] = []
        for tree in records(found):
            entries = {} if " " in tree else tree_entries(self._repository.directory, tree)
            trees.append({name: f" {mode} {blob} 0" for name, (mode, blob) in entries.items()})
        return trees

    def _blobs(self, blobs: list[str]) -> Iterator[bytes]:
        """Gives each blob's content.

        It is empty if it is too large, or a partial clone lacks it.
        """
        git = self._repository.git
        for start in range(0, len(blobs), _AT_A_TIME):
            some = blobs[start : start + _AT_A_TIME]
            # Unlike cat-file, rev-list can be told not to ask a partial clone's server.
            here = git("rev-list", "--objects", "--missing=allow-any", "--ignore-missing", *some)
            sizes = map(
                str.split, records(git("cat-file", "--batch-check", stdin=terminated(here.split())))
            )
            small = [blob for blob, _, size in sizes if int(size) <= self._largest_bytes]
            output = os.fsencode(git("cat-file", "--batch", stdin=terminated(small)))
            found, at = {}, 0
            for blob in small:
                body = output.index(b"\n", at) + 1
                end = body + int(output[at:body].split()[2])
                found[blob], at = output[body:end], end + 1
            yield from (found.get(blob, b"") for blob in some)

    def _hidden_edits(self) -> Collection[str]:
        """Gives the edited files that skip-worktree or assume-unchanged hides from `git status`."""
        disk = Disk(self._repository.directory)
        flagged = [
            name
            for name, entry in self.index.items()
            if entry[0] in (SKIP_WORKTREE, ASSUME_UNCHANGED)
            and (found := disk.lstat(name))
            and stat.S_ISREG(found.st_mode)
        ]
        hidden = set()
        for start in range(0, len(flagged), _AT_A_TIME):
            some = flagged[start : start + _AT_A_TIME]
            blobs = self._repository.git("hash-object", "--", *some).split()
            both = zip(some, blobs, strict=True)
            hidden |= {name for name, blob in both if blob != _blob_of(self.index[name])}
        return hidden


def _blob_of(entry: str) -> str:
    return entry.split(" ")[2]


def _is_file(entry: str | None) -> TypeGuard[str]:
    """Whether the entry stands for the content of one regular file."""
    flags, mode, *_ = (entry or " ").split(" ")
    return mode.startswith("100") and INTENT_TO_ADD not in flags and "\n" not in str(entry)
