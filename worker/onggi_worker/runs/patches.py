"""Turns the difference between two snapshots into a patch that `git apply` accepts.

Snapshots hold a file's raw bytes. But in a repository, `git apply` cleans a file as its attributes
say before comparing, and smudges the result. So the patch must describe files as git would store
them.
"""

import hashlib
import tempfile
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import IO, NamedTuple

from onggi_common.trees.git import records, terminated
from onggi_common.trees.repositories import GITLINK
from onggi_worker.runs.plumbing import ChangesError, OwnGit, git

_ENCODING = "working-tree-encoding"
_ATTRIBUTES = ("filter", "ident", "text", "eol", _ENCODING)
_POINTER_START = "version https://git-lfs.github.com/spec/v1\n"


class TreeEntry(NamedTuple):
    mode: str
    id: str


Side = dict[str, TreeEntry]


class Submodule(NamedTuple):
    staged: str
    head: str  # Empty unless it is checked out.


@dataclass
class Difference:
    """The entries that differ, before and after, by path."""

    git: OwnGit
    root: Path
    old: Side
    new: Side

    @classmethod
    def between(cls, own: OwnGit, root: Path, base: str, tree: str) -> "Difference":
        difference = cls(own, root, {}, {})
        listed = records(own(root, "diff-tree", "-r", "-z", "--no-renames", base, tree), "\0")
        for fields, path in zip(listed[::2], listed[1::2], strict=True):
            old_mode, new_mode, old_id, new_id, status = fields[1:].split()
            if status != "A":
                difference.old[path] = TreeEntry(old_mode, old_id)
            if status != "D":
                difference.new[path] = TreeEntry(new_mode, new_id)
        return difference

    def link_submodules(self, before: dict[str, Submodule], now: dict[str, Submodule]) -> set[str]:
        """Replaces the files of each moved, added or removed submodule with its commit's id.

        Returns the paths of those submodules.
        """
        linked: set[str] = set()
        for path in sorted(before.keys() | now.keys()):
            old, new, inside = before.get(path), now.get(path), f"{path}/"
            if path.startswith(tuple(f"{each}/" for each in linked)):
                linked.add(path)
                continue
            if old and new and old.head == new.head and new.staged in (old.staged, new.head):
                continue
            if not new and any((self.root / path).glob("*")):
                continue  # The submodule's files have become ordinary files of the project.
            linked.add(path)
            for side in (self.old, self.new) if old else (self.new,):
                for name in [each for each in side if each.startswith(inside)]:
                    del side[name]
            if old:
                self.old[path] = TreeEntry(GITLINK, old.staged)
            if new:
                moved = new.head and not (old and old.head == new.head)
                self.new[path] = TreeEntry(GITLINK, new.head if moved else new.staged)
        return linked

    def clean(self, base: str, object_format: str, unlike_index: Collection[str]) -> list[str]:
        """Converts both sides as git would store them. Returns the paths that it had to leave out.

        Those paths use a filter that only the user's machine has. We detect such a filter by its
        files that differed from the index at the start (`unlike_index`). A filter that changes no
        file needs no special handling.
        """
        paths = [each for each in self.old | self.new if self._has_new_content(each)]
        if not paths:
            return []
        with tempfile.TemporaryDirectory(dir=self.git.directory) as folder:
            attributes = self._attributes(base, {*paths, *unlike_index}, Path(folder, "index"))
            unknown = {attributes[each].get("filter") for each in unlike_index} - {None, "lfs"}
            left_out = [each for each in paths if attributes[each].get("filter") in unknown]
            groups = defaultdict[str, list[tuple[Side, str]]](list)
            for path in paths:
                for side in (self.old, self.new):
                    if attributes[path].get("filter") in unknown:
                        side.pop(path, None)
                    elif _is_file(side.get(path)):
                        groups[_conversion(attributes[path], side is self.old)].append((side, path))
            groups.pop("", None)
            if groups:
                cleaner = _Cleaner(Path(folder), self.git, object_format)
                for conversion, members in groups.items():
                    ids = cleaner.clean(conversion, {side[path].id for side, path in members})
                    for side, path in members:
                        side[path] = side[path]._replace(id=ids[side[path].id])
        return sorted(left_out)

    def write(self, file: IO[bytes]) -> None:
        if not (self.old or self.new):
            return
        with tempfile.TemporaryDirectory(dir=self.git.directory) as folder:
            trees = []
            for index, side in ((Path(folder, "old"), self.old), (Path(folder, "new"), self.new)):
                _stage(self.git, self.root, index, side)
                trees.append(self.git(self.root, "write-tree", index=index).strip())
        options = ("-r", "--patch", "--binary", "--full-index", "--no-renames")
        self.git(self.root, "diff-tree", *options, "--ignore-submodules=none", *trees, output=file)

    def _has_new_content(self, path: str) -> bool:
        old, new = self.old.get(path), self.new.get(path)
        return (_is_file(old) or _is_file(new)) and not (old and new and old.id == new.id)

    def _attributes(self, base: str, paths: set[str], index: Path) -> dict[str, dict[str, str]]:
        """Returns each path's attributes as of the run's start, to which the patch applies."""
        self.git(self.root, "read-tree", base, index=index)
        ours = {"GIT_INDEX_FILE": str(index), "GIT_OBJECT_DIRECTORY": str(_objects(self.git))}
        question = ("check-attr", "--cached", "--stdin", "-z", *_ATTRIBUTES)
        told = records(
            git(self.root, *question, variables=ours, feed=terminated(paths, "\0")), "\0"
        )
        found = defaultdict[str, dict[str, str]](dict)
        for path, name, value in zip(told[::3], told[1::3], told[2::3], strict=True):
            if value != "unspecified" and (value != "unset" or name == "text"):
                found[path][name] = value
        return found


def _is_file(entry: TreeEntry | None) -> bool:
    return entry is not None and entry.mode.startswith("100")


def _conversion(attributes: dict[str, str], old: bool) -> str:
    """Returns the conversion that a file needs, as a line of attributes.

    Only `eol=crlf` converts line endings. Others stay as they are, which `git apply` respects.
    """
    if attributes.get("filter") == "lfs":
        # A new pointer would name an object that only the workspace has. So the new side keeps its
        # content, which LFS passes through.
        return "lfs" if old else ""
    parts = ["ident"] if attributes.get("ident") == "set" else []
    if attributes.get("eol") == "crlf" and attributes.get("text") != "unset":
        parts.append("text=auto")
    if _ENCODING in attributes:
        parts.append(f"{_ENCODING}={attributes[_ENCODING]}")
    return " ".join(parts)


def _objects(own: OwnGit) -> Path:
    return own.directory / "objects"


def _stage(own: OwnGit, root: Path, index: Path, side: Side) -> None:
    lines = terminated((f"{mode} {id}\t{path}" for path, (mode, id) in side.items()), "\0")
    own(root, "update-index", "-z", "--index-info", index=index, feed=lines)


class _Cleaner:
    """Converts blobs in a scratch git directory, since the run's own turns all conversions off."""

    def __init__(self, folder: Path, own: OwnGit, object_format: str) -> None:
        self._folder, self._own, self._scratch = folder, own, OwnGit(folder / "git")
        self._scratch.create(object_format, None)

    def clean(self, conversion: str, ids: set[str]) -> dict[str, str]:
        """Maps the id of each blob to its id after the conversion."""
        files = Path(tempfile.mkdtemp(dir=self._folder))
        index = files / "index"
        _stage(self._own, files, index, {each: TreeEntry("100644", each) for each in ids})
        self._own(files, "checkout-index", "--all", index=index)
        if conversion == "lfs":
            for each in ids:
                _make_pointer(files / each)
            return self._store(files, "", ids)
        if _ENCODING not in conversion:
            return self._store(files, conversion, ids)
        cleaned: dict[str, str] = {}
        for each in ids:
            try:
                cleaned |= self._store(files, conversion, [each])
            # In this case `git apply` warns, and continues without the encoding.
            except ChangesError:
                cleaned |= self._store(files, conversion.partition(_ENCODING)[0], [each])
        return cleaned

    def _store(self, files: Path, conversion: str, names: Iterable[str]) -> dict[str, str]:
        (files / ".gitattributes").write_text(f"* {conversion}\n", errors="surrogateescape")
        names, ours = list(names), {"GIT_OBJECT_DIRECTORY": str(_objects(self._own))}
        hashing = ("hash-object", "-w", "--stdin-paths")
        ids = self._scratch(files, *hashing, feed=terminated(names), variables=ours)
        return dict(zip(names, ids.split(), strict=True))


def _make_pointer(path: Path) -> None:
    """Replaces the file with its pointer. Like Git LFS, it skips pointers and empty files."""
    with path.open("rb") as file:
        if file.read(len(_POINTER_START)) in (b"", _POINTER_START.encode()):
            return
        file.seek(0)
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    path.write_text(f"{_POINTER_START}oid sha256:{digest}\nsize {path.stat().st_size}\n")
