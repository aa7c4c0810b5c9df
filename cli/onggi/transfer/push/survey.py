"""Finds exactly what a teleport would send, and refuses early what should not be sent.

Git names the files of each repository; submodules and nested repositories are surveyed in turn.
Nothing is written in the tree, so this can run before a workspace exists.
"""

import os
import stat
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from onggi.credentials.held_back import BY_NAME, HoldBackRules, is_ferment
from onggi.credentials.secret_files import READ_BYTES
from onggi.errors import UsageError
from onggi.git.description import Description, describe, starting_points, with_index
from onggi.git.ignored import Ignores
from onggi.git.queries import repository_root
from onggi.git.uncommitted import Uncommitted
from onggi.options import Option
from onggi.state.failures import reported
from onggi.text import listing
from onggi_common.sync.listing import Entry, Kind
from onggi_common.trees.files import Disk
from onggi_common.trees.git import terminated
from onggi_common.trees.repositories import GITLINK, autostashes
from onggi_common.trees.state import Section

SIZE_LIMIT = 5_000_000_000


@dataclass
class Survey:
    root: Path
    subdirectory: str
    # By path, the reason why a file, or its uncommitted edit, is held back.
    reasons: dict[str, str] = field(default_factory=dict)
    # Git's version of each tracked file whose edit is held back. It is sent in place of the file.
    stand_ins: dict[str, bytes] = field(default_factory=dict, repr=False)
    # The files that are sent although they are ignored or held back: on request, or as part of a
    # Ferment.
    included: list[str] = field(default_factory=list)
    ferments: list[str] = field(default_factory=list)
    dirty: list[str] = field(default_factory=list)
    # Files and links, with their sizes.
    files: dict[str, int] = field(default_factory=dict)
    # The permissions and the modification time, in nanoseconds, of each regular file.
    modes_and_times: dict[str, tuple[int, int]] = field(default_factory=dict)
    # The directories that must exist even when empty, such as an uninitialised submodule's.
    directories: list[str] = field(default_factory=list)
    # These two are keyed by the repository's prefix in the tree.
    repositories: dict[str, Description] = field(default_factory=dict)
    history_bytes: dict[str, int] = field(default_factory=dict)
    began: int = field(default_factory=time.time_ns)

    @property
    def held_back(self) -> list[str]:
        return sorted(self.reasons)


def survey(
    directory: Path, *, allow_dirty: bool, force: bool, includes: Sequence[str] = ()
) -> Survey:
    with reported():
        directory = directory.resolve()
        top = repository_root(directory)
        root = top or directory
        # Paths are not compared as text, since on macOS git may spell the directory in another
        # case.
        depth = next((n for n, up in enumerate(directory.parents, 1) if up.samefile(root)), 0)
        found = Survey(root, "/".join(directory.parts[len(directory.parts) - depth :]))
        rules = HoldBackRules(root, includes)
        surveyor = _Surveyor(found, rules)
        if top:
            surveyor.add_repository("")
        else:
            surveyor.add_plain_directory()
        rules.scan_cache.save()
        if found.dirty and not allow_dirty:
            raise dirty_refusal(found)
        if not force:
            _refuse_oversized(found)
    rules.warn_of_unmatched()
    return found


def dirty_refusal(found: Survey) -> UsageError:
    return UsageError(
        f"The working tree has uncommitted changes:\n{listing(sorted(found.dirty))}\n"
        "Commit them, or pass ",
        Option.ALLOW_DIRTY,
        " to send them as they are.",
    )


class _Surveyor:
    def __init__(self, found: Survey, rules: HoldBackRules) -> None:
        self._found, self._rules = found, rules
        self._disk = Disk(found.root)
        self._holds_home = Path.home().resolve().is_relative_to(found.root)

    def add_repository(self, prefix: str) -> None:
        found, rules = self._found, self._rules
        described = found.repositories[prefix] = describe(found.root / prefix, prefix)
        index = described.state.get(f"index:{prefix}", {})
        work = Uncommitted(
            described.repository, described.status, index, described.filtered, READ_BYTES
        )
        for name, entry in index.items():
            if f" {GITLINK} " in entry and self._disk.is_directory(prefix + name):
                self._add_directory(prefix + name)
            else:
                self._add_file(prefix + name)
        self._refuse_stashed_secrets(prefix, work, described.state.get(f"control:{prefix}", {}))
        if (safe := self._hold_back_edits(prefix, work)) != index:
            described = found.repositories[prefix] = with_index(described, safe)
        found.history_bytes[prefix] = _stored_bytes(described)
        for name, codes in described.status.items():
            path = prefix + name
            stays = codes.endswith("!!") or (codes.endswith("??") and rules.is_secret(path))
            if stays:
                self._add_exceptions(path)
            elif codes.endswith("??"):
                self._refuse_home()
                if name.endswith("/"):
                    self._add_directory(path[:-1])
                elif reason := rules.reason(path, work, name):
                    stays = True
                    self._add_exception(path, reason)
                else:
                    self._add_file(path)
            if not (stays and codes in ("??", "!!")):
                found.dirty.append(path)

    def _hold_back_edits(self, prefix: str, work: Uncommitted) -> Section:
        """Holds back the edits that contain secrets, and gives the index that may be sent."""
        found, rules, index = self._found, self._rules, dict(work.index)
        staged: dict[str, str | None] = {}
        for name, version in work.staged_apart():
            staged[name] = staged.get(name) or rules.reason(prefix + name, work, name, version)
        for name in work.changed:
            path = prefix + name
            on_disk = rules.reason(path, work, name) if path in found.files else None
            in_index = staged.get(name, on_disk if work.is_staged(name) else None)
            if not (reason := on_disk or in_index) or rules.includes(path, held=True):
                continue
            found.reasons[path] = reason
            if in_index and (committed := work.committed_entry(name)):
                index[name] = committed
            elif in_index:
                del index[name]
            if on_disk and (content := work.content(name, index.get(name))) is not None:
                found.reasons[path] += "; the file went without this edit"
                found.stand_ins[path], found.files[path] = content, len(content)
            elif on_disk:
                del found.files[path]
                found.modes_and_times.pop(path, None)
                if not work.committed_entry(name):
                    index.pop(name, None)  # It was only marked with `git add -N`.
        return index

    def _refuse_stashed_secrets(self, prefix: str, work: Uncommitted, control: Section) -> None:
        """An autostash cannot be held back, since pulling the finished rebase would drop it."""
        secret = {
            f"{prefix}{name} ({reason})"
            for commit in autostashes(control)
            for name, version in work.stashed(commit)
            if (reason := self._rules.reason(prefix + name, work, name, version))
            and not self._rules.includes(prefix + name, held=True)
        }
        if secret:
            raise UsageError(
                "The rebase or merge under way has stashed edits that may hold secrets:\n"
                f"{listing(sorted(secret))}\n"
                "Finish or abort it first, or name them with ",
                Option.INCLUDE,
                " to send them.",
            )

    def add_plain_directory(self) -> None:
        self._refuse_home()
        ignores, folders = Ignores(str(self._found.root)), [""]
        # The walk goes a level at a time, since each question about what is ignored starts git.
        while folders:
            level: list[str] = []
            for prefix in folders:
                if ".git" in (names := os.listdir(self._found.root / prefix)):
                    self.add_repository(prefix)
                else:
                    level += (prefix + name for name in names)
            ignored, folders = ignores.ignored_by_git(dict.fromkeys(level, Entry(Kind.FILE))), []
            for path in level:
                is_directory = self._disk.is_directory(path)
                if self._rules.is_secret(spelt := path + "/" * is_directory) or path in ignored:
                    self._add_exceptions(spelt)
                elif is_directory:
                    self._found.directories.append(path)
                    folders.append(spelt)
                elif reason := self._rules.reason(path):
                    self._add_exception(path, reason)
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
        """Adds the files that are sent anyway from an ignored or held-back file or directory."""
        found, rules = self._found, self._rules
        waiting = [top]
        while waiting:
            path = waiting.pop()
            is_directory = path.endswith("/")
            if is_directory and rules.may_send_from(path) and os.access(found.root / path, os.R_OK):
                # `.git` is skipped, since a repository's config may hold credentials.
                inside = (path + name for name in os.listdir(found.root / path) if name != ".git")
                waiting += (each + "/" * self._disk.is_directory(each) for each in inside)
            elif rules.is_secret(path):
                self._add_exception(path, BY_NAME)
            elif not is_directory and (rules.includes(path) or is_ferment(path)):
                self._add_exception(path, rules.reason(path))

    def _add_exception(self, path: str, reason: str | None) -> None:
        """A file that has a `reason` to be held back is sent only if the user included it."""
        if not path.endswith("/") and self._rules.includes(
            path, held=reason not in (None, BY_NAME)
        ):
            self._found.included.append(path)
        elif reason:
            self._found.reasons[path] = reason
            return
        else:
            self._found.ferments.append(path)
        self._add_file(path)

    def _refuse_home(self) -> None:
        if self._holds_home:
            raise UsageError(
                f"Teleporting {self._found.root} would send your whole home directory, keys "
                "included. Run this in a project's own directory (`git init` makes it one)."
            )


def _stored_bytes(described: Description) -> int:
    """Gives an upper bound on the history's size, which is far quicker than the exact size."""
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
            "Have git ignore what is not needed, or pass ",
            Option.FORCE,
            " to send it all.",
        )
