"""Tracks what a run has changed, as snapshots of the project's files and a patch between them.

Snapshots are trees in a git directory that belongs to the run. It borrows the project's objects and
writes nothing there. A snapshot holds only the bytes of files, so it does not matter what was
committed or staged, what git would convert, or whether there is a repository. Files in submodules
and nested repositories are included, and those in a linked worktree are not.

If a changed file cannot be read, there is no patch, since a partial one would look complete.
"""

import json
import os
import shutil
import stat
import tempfile
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import IO

from onggi_common.home.files import replace_privately
from onggi_common.trees.git import records, terminated
from onggi_common.trees.repositories import GITLINK
from onggi_worker.runs import omissions
from onggi_worker.runs.patches import Difference, Submodule
from onggi_worker.runs.plumbing import ChangesError, OwnGit, ask, git, is_ignored
from onggi_worker.trees.left_behind import Rebuildable

_VERSION = 2
_NO_CONVERSIONS = "* -text -filter -ident !working-tree-encoding !diff\n"
# Large files, such as those under LFS, are stored uncompressed. Deflating them is far slower.
_UPDATE = ("-c", "core.bigFileThreshold=8m", "-c", "pack.compression=0", "update-index")


@dataclass
class _Base:
    """The project at the start of a run, as stored in base.json.

    Runs that Onggi 0.2.0 stored are version 1, which has only the first three fields.
    """

    root: str
    tree: str
    unreadable: dict[str, int]
    version: int = 1
    object_format: str = ""  # Empty outside a repository.
    unlike_index: list[str] = field(default_factory=list)
    submodules: dict[str, list[str]] = field(default_factory=dict)
    histories: dict[str, omissions.History] = field(default_factory=dict)


@dataclass
class _Snapshot:
    """The project at one moment. Paths are relative to its root."""

    tree: str = ""
    unreadable: dict[str, int] = field(default_factory=dict)  # Each one's ctime.
    names: set[str] = field(default_factory=set)  # The paths that git does not ignore.
    staged: dict[str, str] = field(default_factory=dict)
    submodules: dict[str, Submodule] = field(default_factory=dict)
    repositories: list[str] = field(default_factory=list)
    rebuildable: list[str] = field(default_factory=list)  # New folders, which are left out.


class Changes:
    def __init__(self, folder: Path) -> None:
        self._git, self._base = OwnGit(folder / "git"), folder / "base.json"
        self.left_out: list[str] = []  # The folders that the last patch left out.

    def begin(self, cwd: Path) -> None:
        """Take the first snapshot, unless it has been taken."""
        if self._base.exists():
            return
        root, object_format, objects = cwd, "", None
        if (top := ask(cwd, "rev-parse", "--show-toplevel")) and not is_ignored(cwd):
            root, object_format = Path(top), ask(cwd, "rev-parse", "--show-object-format")
            objects = root / ask(root, "rev-parse", "--git-path", "objects")
        self._git.create(object_format or "sha1", objects)
        (self._git.directory / "info").mkdir(exist_ok=True)
        (self._git.directory / "info/attributes").write_text(_NO_CONVERSIONS)
        now = self._snapshot(root, None)
        base = _Base(str(root), now.tree, now.unreadable, _VERSION, object_format)
        found = _entries(self._git(root, "ls-files", "-sz", index=self._git.directory / "index"))
        base.unlike_index = [name for _, id, name in found if now.staged.get(name, id) != id]
        base.submodules = {path: list(each) for path, each in now.submodules.items()}
        base.histories = {each: omissions.history(root / each) for each in now.repositories}
        replace_privately(self._base, json.dumps(asdict(base)))

    def fingerprint(self) -> object:
        """Returns a value that changes with any file, here or in a worktree, and with any ref."""
        base = self._start()
        now = self._snapshot(root := Path(base.root), base.tree)
        histories = [omissions.history(root / each) for each in now.repositories]
        return now.tree, now.unreadable, now.submodules, histories

    def write_patch(self, file: IO[bytes]) -> list[str]:
        """Writes the patch, and returns descriptions of the work that it lacks."""
        if not self._base.exists():
            return []  # Nothing has run.
        base = self._start()
        now = self._snapshot(root := Path(base.root), base.tree)
        self.left_out = sorted(now.rebuildable)
        if lacking := sorted(now.unreadable.items() - base.unreadable.items()):
            raise ChangesError(
                f"{lacking[0][0]!r} cannot be read; make it readable in the workspace, "
                "or have git ignore it"
            )
        difference, lacks = Difference.between(self._git, root, base.tree, now.tree), []
        if base.version == _VERSION:
            before = {path: Submodule(*each) for path, each in base.submodules.items()}
            linked = difference.link_submodules(before, now.submodules)
            for path in now.repositories:
                lacks += omissions.of(root, path, base.histories.get(path), linked=path in linked)
            if base.object_format:
                left_out = difference.clean(base.tree, base.object_format, base.unlike_index)
                lacks += [f"the filtered file {each}" for each in left_out]
        difference.write(file)
        return lacks

    def _start(self) -> _Base:
        return _Base(**json.loads(self._base.read_bytes()))

    def _snapshot(self, root: Path, base: str | None) -> _Snapshot:
        self._list(root, root, now := _Snapshot())
        if base:
            earlier = records(self._git(root, "ls-tree", "-rz", "--name-only", base), "\0")
            rebuildable = Rebuildable(root, lambda: [*earlier, *now.staged])
            now.names = {name for name in now.names if not rebuildable.holds(name)}
            now.rebuildable = rebuildable.found
            now.names.update(earlier)  # A file that has since become ignored was not deleted.
        present = _files_among(root, now.names)
        readable = {name for name in present if _is_readable(root / name)}
        now.unreadable |= {name: _changed_at(root / name) for name in present - readable}
        # Work on a copy of the index, since the worker may be taking a snapshot too, and either
        # process may be killed.
        with tempfile.TemporaryDirectory(dir=self._git.directory) as scratch:
            kept, index = self._git.directory / "index", Path(scratch, "index")
            if kept.exists():
                shutil.copy2(kept, index)
            gone = set(records(self._git(root, "ls-files", "-z", index=index), "\0")) - present
            for options, names in ((["--force-remove"], gone), (["--add", "--remove"], readable)):
                listed = terminated(sorted(names), "\0")
                self._git(root, *_UPDATE, *options, "-z", "--stdin", index=index, feed=listed)
            now.tree = self._git(root, "write-tree", index=index).strip()
            index.replace(kept)
        return now

    def _list(self, root: Path, directory: Path, now: _Snapshot) -> None:
        listing = ["ls-files", "-z", "--others", "--exclude-standard"]
        if directory == Path.home().resolve():
            # These hold tools, caches, conversations and this run.
            listing.append("--exclude=/.*/")
        prefix = "" if directory == root else f"{directory.relative_to(root)}/"
        unopened: list[str] = []
        links: dict[str, str] = {}  # A submodule that was never checked out has no `.git`.
        worktrees: set[Path] = set()
        if _is_repository(directory):
            now.repositories.append(prefix.rstrip("/"))
            worktrees = omissions.worktrees_of(directory)
            names = git(directory, *listing, "--cached", unopened=unopened)
            for mode, id, name in _entries(git(directory, "ls-files", "-sz")):
                if mode == GITLINK:
                    links[name] = id
                else:
                    now.staged[prefix + name] = id
            for name in links.keys() & (_declared(directory) if links else ()):
                inside = directory / name
                head = ask(inside, *omissions.HEAD) if _is_repository(inside) else ""
                now.submodules[prefix + name] = Submodule(links[name], head)
        else:
            names = self._git(directory, *listing, unopened=unopened)
        now.unreadable |= {prefix + name: _changed_at(directory / name) for name in unopened}
        for name in records(names, "\0"):
            path = f"{directory}/{name.rstrip('/')}"
            nested = os.path.isdir(path) if name in links else os.path.exists(f"{path}/.git")
            if not (nested and os.path.realpath(path) == path):
                now.names.add(prefix + name)
            elif Path(path) not in worktrees:
                self._list(root, Path(path), now)


def _is_repository(directory: Path) -> bool:
    return directory.is_dir() and ask(directory, "rev-parse", "--show-toplevel") == str(directory)


def _entries(staged: str) -> Iterable[tuple[str, str, str]]:
    for record in records(staged, "\0"):
        fields, _, name = record.partition("\t")
        mode, id, _ = fields.split()
        yield mode, id, name


def _declared(directory: Path) -> set[str]:
    """Returns the paths in .gitmodules.

    The index is not enough: `git add` also links a nested repository, which nobody can clone.
    """
    paths = ask(directory, "config", "-z", "--file=.gitmodules", "--get-regexp", r"\.path$")
    return {each.partition("\n")[2] for each in records(paths, "\0")}


def _files_among(root: Path, names: Iterable[str]) -> set[str]:
    """Returns the names that exist as files or links, and whose path passes through no link."""
    found, direct = set(), dict[str, bool]()
    for name in names:
        path = os.path.join(root, name)
        if (parent := os.path.dirname(path)) not in direct:
            direct[parent] = os.path.realpath(parent) == parent
        try:
            mode = os.lstat(path).st_mode
        except (FileNotFoundError, NotADirectoryError):
            continue
        if direct[parent] and (stat.S_ISREG(mode) or stat.S_ISLNK(mode)):
            found.add(name)
    return found


def _is_readable(path: Path) -> bool:
    return os.access(path, os.R_OK) or path.is_symlink()


def _changed_at(path: Path) -> int:
    try:
        return path.lstat().st_ctime_ns
    except OSError:
        return 0
