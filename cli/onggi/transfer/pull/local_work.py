"""Checks whether a tree on this machine still holds a given commit or edit, in any form."""

import functools
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from onggi.transfer import plumbing
from onggi.transfer.baseline.contents import Contents
from onggi.transfer.baseline.record import Baseline
from onggi.transfer.guards.writes import COPY_SUFFIX
from onggi.transfer.journal import merges
from onggi.transfer.pull.apply import extras_journal
from onggi_common.trees import config, lfs, stashes
from onggi_common.trees.files import Disk, has_content
from onggi_common.trees.git import Repository, records, terminated
from onggi_common.trees.repositories import tips
from onggi_common.trees.state import FILES, Section, changed, owner_of, prefixes

_TOLERANT = ("--missing=allow-any", "--ignore-missing", "--stdin")


class LocalWork:
    def __init__(self, baseline: Baseline) -> None:
        self.root, base = Path(baseline.source), baseline.state()
        self.base = changed(base, merges.ended(baseline, base))
        self._contents = Contents(baseline.workspace_id)
        self._disk = Disk(self.root)
        # Only the baseline's repositories are asked, so that a sandbox learns nothing about any
        # other.
        self._repositories = {
            prefix: _Repository(Repository.at(self.root / prefix))
            for prefix in prefixes(self.base)
            if self._disk.lstat(f"{prefix}.git")
        }

    def commits(self, prefix: str, commits: Iterable[str]) -> set[str]:
        """Gives those that a ref or a stash leads to.

        The reflog does not count, since it expires.
        """
        found = self._repositories.get(prefix)
        return found.commits(commits) if found else set()

    def forks(self, prefix: str) -> set[str]:
        """Gives the local commits from which exchanged, then dropped, commits branch off."""
        found = self._repositories.get(prefix)
        return found.forks(tips(self.base, prefix)) if found else set()

    def brought(self, prefix: str) -> Section:
        found = self._repositories.get(prefix)
        return found.brought if found else {}

    def lacking_lfs(self, prefix: str, object_ids: set[str]) -> set[str]:
        if not (object_ids and (found := self._repositories.get(prefix))):
            return object_ids
        store = lfs.directory(found.repository, config.read_entries(found.repository))
        return lfs.lacking(store, object_ids)

    def has_file(self, path: str, value: str | None) -> bool:
        return self._disk.value(path) == value or (
            value is not None and self._disk.value(path + COPY_SUFFIX) == value
        )

    def has_blob(self, path: str, blob: str | None) -> bool:
        """Whether the blob was committed, stashed or staged here, under any name."""
        found = self._owner(path)
        return bool(found and blob in found.unpushed_blobs)

    def had_staged(self, path: str, blob: str) -> bool:
        """Whether the blob is in the baseline's index."""
        indexes = ((at, self.base.get(f"index:{at}", {})) for at in self._repositories)
        return any(blob in index.get(path.removeprefix(at), "") for at, index in indexes)

    def has_edited_since(self, path: str, value: str | None, original: str | None) -> bool:
        """Whether the exchanged file still exists here, merged or edited further."""
        if not has_content(value) or value != self.base.get(FILES, {}).get(path):
            return False
        return self._lives_on(path, self._contents.recall(self.root, self.base, path), original)

    def has_applied(self, prefix: str, commit: str, below: str | None) -> bool:
        """Whether an earlier pulled commit's changes are still here without it, as after a pop."""
        found = self._repositories.get(prefix)
        if not found or not found.repository.present([commit]):
            return False
        return all(
            self.has_blob(prefix + name, new)
            or self._lives_on(prefix + name, plumbing.blob(self.root / prefix, new), old)
            for name, _, old, new in stashes.changes(found.repository.git, commit, below)
            if new
        )

    def _lives_on(self, path: str, content: bytes | None, original: str | None) -> bool:
        """Whether half or more of the lines that `content` adds to the blob `original` are here."""
        found = self._disk.lstat(path)
        if content is None or not found or not self._disk.is_file_or_link(path):
            return False
        if (self.root / path).is_symlink() or found.st_size > plumbing.LARGEST_MERGED:
            return False
        here, owner = (self.root / path).read_bytes(), self._owner(path)
        if here == content or not plumbing.is_text(content):
            return here == content
        before = plumbing.blob(owner.repository.directory, original) if owner and original else None
        ours, old, theirs = (
            Counter((each or b"").splitlines()) for each in (here, before, content)
        )
        added = theirs - old
        return ours != old and 2 * (added & (ours - old)).total() >= added.total()

    def _owner(self, path: str) -> "_Repository | None":
        prefix = owner_of(path, self._repositories)
        return None if prefix is None else self._repositories[prefix]


class _Repository:
    def __init__(self, repository: Repository) -> None:
        self.repository = repository
        self._stashes = list(stashes.read(repository))
        self.brought = extras_journal.read_brought(repository)

    def commits(self, commits: Iterable[str]) -> set[str]:
        present = self.repository.present(commits)
        return set(present).difference(self._loose(present))

    def forks(self, commits: Iterable[str]) -> set[str]:
        return {each[1:] for each in self._loose(commits, "--boundary") if each.startswith("-")}

    def _loose(self, commits: Iterable[str], *options: str) -> list[str]:
        starts = terminated([*commits, *(f"^{each}" for each in self._stashes)])
        command = ("rev-list", *options, *_TOLERANT, "--not", "--all")
        return self.repository.git(*command, stdin=starts).split()

    @functools.cached_property
    def unpushed_blobs(self) -> set[str]:
        """The blobs of unpushed commits and of the index. Walking the whole history is too slow."""
        options = ("--objects", "--no-object-names", *_TOLERANT, "--all", "--not", "--remotes")
        listed = self.repository.git("rev-list", *options, stdin=terminated(self._stashes))
        staged = records(self.repository.git("ls-files", "--stage", "-z"), "\0")
        return {*listed.split(), *(entry.split(" ", 2)[1] for entry in staged)}
