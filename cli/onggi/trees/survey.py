"""Finds exactly what a teleport would send, and refuses early what should not be sent.

Git names the files of each repository; submodules and nested repositories are surveyed in turn.
Nothing is written and no content is read, so this can run before a workspace exists.
"""

import os
import stat
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from onggi.errors import UsageError
from onggi.output import listing, warn
from onggi.trees.describing import Description, describe, starting_points
from onggi.trees.git import reported, repository_root
from onggi.trees.withholding import Rules, is_ferment
from onggi_common.trees.files import Disk
from onggi_common.trees.git import terminated
from onggi_common.trees.repositories import GITLINK

SIZE_LIMIT = 5_000_000_000


@dataclass
class Survey:
    root: Path
    subdirectory: str
    held_back: list[str] = field(default_factory=list)
    # Sent although ignored or held back: on request, or for a Ferment's sake.
    included: list[str] = field(default_factory=list)
    ferments: list[str] = field(default_factory=list)
    dirty: list[str] = field(default_factory=list)
    # Files and links, with their sizes.
    files: dict[str, int] = field(default_factory=dict)
    # Of regular files: their permissions, and when they were modified, in nanoseconds.
    modes_and_times: dict[str, tuple[int, int]] = field(default_factory=dict)
    # Those that must exist even when empty, such as an uninitialised submodule's.
    directories: list[str] = field(default_factory=list)
    # These two go by the repository's prefix in the tree.
    repositories: dict[str, Description] = field(default_factory=dict)
    history_bytes: dict[str, int] = field(default_factory=dict)
    began: int = field(default_factory=time.time_ns)


def survey(
    directory: Path, *, allow_dirty: bool, force: bool, includes: Sequence[str] = ()
) -> Survey:
    with reported():
        directory = directory.resolve()
        top = repository_root(directory)
        root = top or directory
        # Not by comparing text: on macOS, git may spell the same directory in another case.
        depth = next((n for n, up in enumerate(directory.parents, 1) if up.samefile(root)), 0)
        found = Survey(root, "/".join(directory.parts[len(directory.parts) - depth :]))
        rules = Rules(root, includes)
        surveyor = _Surveyor(found, rules)
        if top:
            surveyor.add_repository("")
        else:
            surveyor.add_plain_directory()
        if found.dirty and not allow_dirty:
            raise UsageError(
                f"The working tree has uncommitted changes:\n{listing(sorted(found.dirty))}\n"
                "Commit them, or pass --allow-dirty to send them as they are."
            )
        if not force:
            _refuse_oversized(found)
    if rules.unmatched:
        warn(f"--include matches no ignored or held-back file:\n{listing(sorted(rules.unmatched))}")
    found.held_back.sort()
    return found


class _Surveyor:
    def __init__(self, found: Survey, rules: Rules) -> None:
        self._found, self._rules = found, rules
        self._disk = Disk(found.root)
        self._holds_home = Path.home().resolve().is_relative_to(found.root)

    def add_repository(self, prefix: str) -> None:
        described = self._found.repositories[prefix] = describe(self._found.root / prefix, prefix)
        self._found.history_bytes[prefix] = _stored_bytes(described)
        for name, entry in described.state.get(f"index:{prefix}", {}).items():
            if f" {GITLINK} " in entry and self._disk.is_directory(prefix + name):
                self._add_directory(prefix + name)
            else:
                self._add_file(prefix + name)
        for name, codes in described.status.items():
            path = prefix + name
            held = codes.endswith(("??", "!!")) and self._rules.is_secret(path)
            if codes != "!!" and not (held and codes == "??"):
                self._found.dirty.append(path)
            if held or codes.endswith("!!"):
                self._add_exceptions(path)
            elif codes.endswith("??"):
                self._refuse_home()
                if name.endswith("/"):
                    self._add_directory(path[:-1])
                else:
                    self._add_file(path)

    def add_plain_directory(self) -> None:
        self._refuse_home()
        waiting = [""]
        while waiting:
            prefix = waiting.pop()
            names = os.listdir(self._found.root / prefix)
            if ".git" in names:
                self.add_repository(prefix)
                continue
            for path in (prefix + name for name in names):
                is_directory = self._disk.is_directory(path)
                if self._rules.is_secret(spelt := path + "/" * is_directory):
                    self._add_exceptions(spelt)
                elif is_directory:
                    self._found.directories.append(path)
                    waiting.append(f"{path}/")
                else:
                    self._add_file(path)

    def _add_directory(self, path: str) -> None:
        self._found.directories.append(path)
        if self._disk.lstat(f"{path}/.git"):
            self.add_repository(f"{path}/")

    def _add_file(self, path: str) -> None:
        found = self._disk.lstat(path)
        if found and (stat.S_ISREG(found.st_mode) or stat.S_ISLNK(found.st_mode)):
            self._found.files[path] = found.st_size
            if stat.S_ISREG(found.st_mode):
                self._found.modes_and_times[path] = found.st_mode & 0o777, found.st_mtime_ns

    def _add_exceptions(self, top: str) -> None:
        """Takes what goes all the same, from a file or directory that is ignored or held back."""
        found, rules = self._found, self._rules
        waiting = [top]
        while waiting:
            path = waiting.pop()
            is_directory = path.endswith("/")
            if is_directory and rules.may_send_from(path) and os.access(found.root / path, os.R_OK):
                # A repository's config may hold credentials.
                inside = (path + name for name in os.listdir(found.root / path) if name != ".git")
                waiting += (each + "/" * self._disk.is_directory(each) for each in inside)
            elif not is_directory and rules.includes(path):
                found.included.append(path)
                self._add_file(path)
            elif rules.is_secret(path):
                found.held_back.append(path)
            elif is_ferment(path):
                found.ferments.append(path)
                self._add_file(path)

    def _refuse_home(self) -> None:
        if self._holds_home:
            raise UsageError(
                f"Teleporting {self._found.root} would send your whole home directory, keys "
                "included. Run this in a project's own directory (`git init` makes it one)."
            )


def _stored_bytes(described: Description) -> int:
    """At least the size of the history, and far quicker to learn than its exact size."""
    lines = described.repository.git("count-objects", "-v").splitlines()
    counts = dict(line.split(": ", 1) for line in lines)
    if "alternate" in counts:
        return _reachable_bytes(described)
    return (int(counts["size"]) + int(counts["size-pack"])) * 1024


def _reachable_bytes(described: Description) -> int:
    options = ("--objects", "--disk-usage", "--missing=allow-any", "--ignore-missing", "--stdin")
    starts = terminated(starting_points(described.state, described.prefix))
    return int(described.repository.git("rev-list", *options, stdin=starts))


def _refuse_oversized(found: Survey) -> None:
    sizes = Counter(found.files)
    for prefix, described in found.repositories.items():
        sizes[f"{prefix}.git (LFS objects)"] = sum(
            (described.lfs_directory / name).stat().st_size
            for name in described.state.get(f"lfs:{prefix}", {})
        )
    if sizes.total() + sum(found.history_bytes.values()) <= SIZE_LIMIT:
        return
    for prefix, described in found.repositories.items():
        sizes[f"{prefix}.git (history)"] = _reachable_bytes(described)
    if sizes.total() > SIZE_LIMIT:
        largest = [f"{size / 1e6:9,.1f} MB  {path}" for path, size in sizes.most_common(10) if size]
        raise UsageError(
            f"This would send {sizes.total() / 1e9:,.1f} GB, over the limit of "
            f"{SIZE_LIMIT / 1e9:g} GB. The largest parts:\n{listing(largest)}\n"
            "Have git ignore what is not needed, or pass --force to send it all."
        )
