"""What a run has changed: snapshots of the project's files, and the patch from the first to now.

Snapshots are trees in a git directory of the run's own, which borrows the project's objects and
writes nothing there. They hold files alone, so it does not matter what was committed or staged, or
whether there is a repository. The files of submodules and nested repositories count like any other.
There is no patch while something that changed cannot be read: a part would pass for the whole.
"""

import json
import os
import re
import shutil
import stat
import subprocess
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO

from onggi_common.home.files import replace_privately
from onggi_worker.environment import plain_environment

_UNOPENED = re.compile(r"^warning: could not open directory '(.*)/': ", re.MULTILINE)
_SUBMODULE = "160000 "


class ChangesError(Exception):
    pass


class Changes:
    def __init__(self, folder: Path) -> None:
        self._git_dir, self._base = folder / "git", folder / "base.json"

    def begin(self, cwd: Path) -> None:
        """Take the first snapshot, unless it has been taken."""
        if self._base.exists():
            return
        root = cwd
        _git(cwd, "init", "--quiet", "--bare", "--template=", str(self._git_dir))
        if (top := _ask(cwd, "rev-parse", "--show-toplevel")) and not _ask(
            cwd, "check-ignore", "."
        ):
            root = Path(top)
            if _ask(root, "rev-parse", "--show-object-format") == "sha1":
                objects = root / _ask(root, "rev-parse", "--git-path", "objects")
                (self._git_dir / "objects/info/alternates").write_bytes(bytes(objects) + b"\n")
        tree, unreadable = self._snapshot(root, None)
        base = {"root": str(root), "tree": tree, "unreadable": unreadable}
        replace_privately(self._base, json.dumps(base))

    def fingerprint(self) -> object:
        """Differs once a file has changed, or a commit has been made."""
        root, base, _ = self._start()
        return self._snapshot(root, base), _ask(root, "rev-parse", "--verify", "--quiet", "HEAD")

    def write_patch(self, file: IO[bytes]) -> None:
        if self._base.exists():  # or else nothing has run
            root, base, unreadable_before = self._start()
            tree, unreadable = self._snapshot(root, base)
            if lacking := sorted(unreadable.items() - unreadable_before.items()):
                raise ChangesError(
                    f"{lacking[0][0]!r} cannot be read; make it readable in the workspace, "
                    "or have git ignore it"
                )
            options = ("-r", "--patch", "--binary", "--full-index", "--no-renames")
            self._ours(root, "diff-tree", *options, base, tree, output=file)

    def _start(self) -> tuple[Path, str, dict[str, int]]:
        base = json.loads(self._base.read_bytes())
        return Path(base["root"]), base["tree"], base["unreadable"]

    def _snapshot(self, root: Path, base: str | None) -> tuple[str, dict[str, int]]:
        """The tree, and when each thing that it lacks was last changed."""
        closed: set[str] = set()
        wanted = set(self._listed(root, root, closed))
        if base:  # A file that has since become ignored was not deleted.
            wanted.update(_names(self._ours(root, "ls-tree", "-rz", "--name-only", base)))
        present = _files_among(root, wanted)
        readable = {name for name in present if _is_readable(root / name)}
        # On a copy of the index: the worker may be taking a snapshot too, and either may be killed.
        with tempfile.TemporaryDirectory(dir=self._git_dir) as scratch:
            kept, index = self._git_dir / "index", Path(scratch, "index")
            if kept.exists():
                shutil.copy2(kept, index)
            gone = set(_names(self._ours(root, "ls-files", "-z", index=index))) - present
            for options, names in ((["--force-remove"], gone), (["--add", "--remove"], readable)):
                listed = b"".join(os.fsencode(name) + b"\0" for name in sorted(names))
                self._ours(
                    root, "update-index", *options, "-z", "--stdin", index=index, feed=listed
                )
            tree = self._ours(root, "write-tree", index=index).decode().strip()
            index.replace(kept)
        return tree, {name: _changed_at(root / name) for name in closed | (present - readable)}

    def _listed(self, root: Path, directory: Path, closed: set[str]) -> Iterator[str]:
        """What git would not ignore, by paths from the root. Unreadable folders go in `closed`."""
        listing = ["ls-files", "-z", "--others", "--exclude-standard"]
        if directory == Path.home().resolve():
            listing.append("--exclude=/.*/")  # Tools, caches, conversations, and this run.
        unopened: list[str] = []
        submodules: set[str] = set()  # One that was never checked out has no `.git`.
        if _ask(directory, "rev-parse", "--show-toplevel") == str(directory):
            names = _git(directory, *listing, "--cached", unopened=unopened)
            staged = _names(_git(directory, "ls-files", "-z", "--stage"))
            submodules = {it.partition("\t")[2] for it in staged if it.startswith(_SUBMODULE)}
        else:
            names = self._ours(directory, *listing, unopened=unopened)
        prefix = "" if directory == root else f"{directory.relative_to(root)}/"
        closed.update(prefix + name for name in unopened)
        for name in _names(names):
            path = f"{directory}/{name.rstrip('/')}"
            nested = os.path.isdir(path) if name in submodules else os.path.exists(f"{path}/.git")
            if nested and os.path.realpath(path) == path:
                yield from self._listed(root, Path(path), closed)
            else:
                yield prefix + name

    def _ours(
        self,
        root: Path,
        *arguments: str,
        index: Path | None = None,
        feed: bytes = b"",
        output: IO[bytes] | None = None,
        unopened: list[str] | None = None,
    ) -> bytes:
        variables = {
            "GIT_DIR": str(self._git_dir),
            "GIT_WORK_TREE": str(root),
            "GIT_INDEX_FILE": str(index or self._git_dir / "no-index"),
            "GIT_CONFIG_GLOBAL": os.devnull,
        }
        return _git(
            root, *arguments, variables=variables, feed=feed, output=output, unopened=unopened
        )


def _files_among(root: Path, names: Iterable[str]) -> set[str]:
    """The files and links that are there, and not merely by way of a link."""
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


def _names(output: bytes) -> list[str]:
    return os.fsdecode(output).split("\0")[:-1]


def _ask(cwd: Path, *arguments: str) -> str:
    try:
        return os.fsdecode(_git(cwd, *arguments)).removesuffix("\n")
    except ChangesError:
        return ""


def _git(
    cwd: Path,
    *arguments: str,
    variables: dict[str, str] | None = None,
    feed: bytes = b"",
    output: IO[bytes] | None = None,
    unopened: list[str] | None = None,
) -> bytes:
    done = subprocess.run(
        ["git", "-c", "core.fsmonitor=false", "-c", "core.safecrlf=false", *arguments],
        cwd=cwd,
        env=plain_environment() | {"LC_ALL": "C"} | (variables or {}),
        input=feed,
        stdout=output or subprocess.PIPE,
        stderr=subprocess.PIPE,
    )
    if done.returncode:
        words = done.stderr.decode(errors="replace").strip()[-400:]
        raise ChangesError(f"cannot record the project's files: {words or 'git was stopped'}")
    if unopened is not None:
        unopened += _UNOPENED.findall(os.fsdecode(done.stderr))
    return done.stdout or b""
