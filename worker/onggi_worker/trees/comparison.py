"""The three-way comparison of the baseline, the laptop's present state, and the tree here.

Only what the laptop changed is examined. If it is already the same here, nothing is done. If it is
unchanged here, it becomes an edit. Otherwise it is a conflict. Nothing in this module writes.
"""

import os
from collections.abc import Iterator
from pathlib import Path

from onggi_common.trees import config, repositories
from onggi_common.trees.files import DIRECTORY, Disk
from onggi_common.trees.git import Repository, TreeError
from onggi_common.trees.repositories import SYMBOLIC
from onggi_common.trees.state import (
    FILES,
    Changes,
    Section,
    State,
    changed,
    difference,
    parents,
    prefixes,
)

# These sections are only ever added to, so they cannot overwrite anything here.
ADDITIVE = ("checkout:", "lfs:")
_READERS = {
    "repository": lambda repository: {"format": repository.object_format},
    "refs": repositories.read_refs,
    "index": repositories.read_index,
    "config": lambda repository: config.safe_settings(config.read_entries(repository, "--local")),
    "control": repositories.read_control,
    "shallow": repositories.read_shallow,
}
_LABELS = {
    "files": "{name}",
    "repository": "{prefix}.git",
    "refs": "{prefix}.git: {name}",
    "index": "{prefix}{name} (staged)",
    "config": "{prefix}.git/config: {name}",
    "control": "{prefix}.git/{name}",
    "shallow": "{prefix}.git/shallow",
}


def label(section: str, name: str) -> str:
    kind, _, prefix = section.partition(":")
    return _LABELS[kind].format(prefix=prefix, name=name)


class CurrentTree:
    """The tree as it is now. Each part is read when it is first asked for."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.disk = Disk(root)
        self._repositories: dict[str, Repository | None] = {}
        self._sections: State = {}

    def repository(self, prefix: str) -> Repository | None:
        if prefix not in self._repositories:
            exists = self.disk.lstat(f"{prefix}.git")
            self._repositories[prefix] = Repository.at(self.root / prefix) if exists else None
        return self._repositories[prefix]

    def section(self, section: str) -> Section:
        if section not in self._sections:
            kind, _, prefix = section.partition(":")
            repository = self.repository(prefix)
            self._sections[section] = _READERS[kind](repository) if repository else {}
        return self._sections[section]

    def value(self, section: str, name: str) -> str | None:
        return self.disk.value(name) if section == FILES else self.section(section).get(name)


def settled(root: Path, base: State, pending: Changes) -> State:
    """Gives the baseline, updated with as much of an interrupted teleport as was applied."""
    present = CurrentTree(root)
    done = {
        section: {name: new for name, new in edits.items() if present.value(section, name) == new}
        for section, edits in pending.items()
        if not section.startswith(ADDITIVE)
    }
    return changed(base, done)


def statuses(root: Path, state: State) -> dict[str, dict[str, str]]:
    return {prefix: Repository.at(root / prefix).status() for prefix in prefixes(state)}


def is_occupied(root: Path) -> bool:
    return root.is_symlink() or (root.exists() and (root.is_file() or bool(os.listdir(root))))


class Plan:
    def __init__(self, root: Path, base: State, wanted: State) -> None:
        self.root, self.base, self.wanted = root, base, wanted
        self.present = CurrentTree(root)
        self.edits: Changes = {}
        self.conflicts: list[str] = []
        self.removed: set[str] = set()
        self.vacant = not base and not is_occupied(root)
        if self.vacant:
            self.edits = {section: dict(values) for section, values in wanted.items()}
        else:
            self._compare_all()

    def _compare_all(self) -> None:
        for section, edits in difference(self.base, self.wanted).items():
            for name, new in edits.items():
                self._compare(section, name, new)
        self.removed = {
            prefix for prefix in prefixes(self.edits) if f"repository:{prefix}" not in self.wanted
        }
        for prefix in prefixes(self.edits):
            self.conflicts += self._repository_conflicts(prefix)
        for path, new in self.edits.get(FILES, {}).items():
            if new is not None:
                self.conflicts += self._obstacles(path, new)
        self.conflicts = sorted(set(self.conflicts))

    def commits_in_common(self, prefix: str) -> list[str]:
        repository = self.present.repository(prefix)
        return repository.present(repositories.tips(self.base, prefix)) if repository else []

    def confine_to(self, needed: Changes) -> None:
        """An edit that the earlier plan lacked is a conflict, since its path just changed."""
        for section, edits in self.edits.items():
            if not section.startswith(ADDITIVE):
                late = edits.keys() - needed.get(section, {}).keys()
                self.conflicts += (label(section, name) for name in late)

    def _compare(self, section: str, name: str, new: str | None) -> None:
        old = self.base.get(section, {}).get(name)
        here = old if section.startswith(ADDITIVE) else self.present.value(section, name)
        if section == FILES and here == DIRECTORY and DIRECTORY not in (old, new):
            here = None  # The paths inside the directory are compared on their own.
        if here == new:
            return
        if here == old:
            self.edits.setdefault(section, {})[name] = new
        # It is no conflict if both ends have fetched. The sandbox keeps its own remote-tracking
        # refs.
        elif not (section.startswith("refs:") and name.startswith("refs/remotes/")):
            self.conflicts.append(label(section, name))

    def _obstacles(self, path: str, new: str) -> Iterator[str]:
        """Gives the files that block this path's directories, or lie in one that it replaces."""
        disk, edits = self.present.disk, self.edits.get(FILES, {})
        for parent in parents(path):
            if disk.is_directory(parent):
                break
            if disk.lstat(parent) and parent not in edits:
                yield parent
        if new != DIRECTORY and disk.is_directory(path):
            yield from self._staying(f"{path}/")

    def _staying(self, prefix: str) -> Iterator[str]:
        for name in os.listdir(self.root / prefix):
            if name == ".git" and prefix in self.removed:
                continue
            if self.present.disk.is_directory(prefix + name):
                yield from self._staying(f"{prefix}{name}/")
            elif prefix + name not in self.edits[FILES]:
                yield prefix + name

    def _repository_conflicts(self, prefix: str) -> Iterator[str]:
        repository = self.present.repository(prefix)
        if repository is None:
            if prefix not in self.removed:
                if f"repository:{prefix}" in self.base:
                    yield f"{prefix}.git"
                yield from self._obstacles(f"{prefix}.git", DIRECTORY)
            return
        if (repository.git_directory / "index.lock").exists():
            raise TreeError(
                f"git is at work in {repository.directory} (index.lock exists). Try again soon."
            )
        if prefix not in self.removed:
            yield from self._ref_conflicts(prefix)
        elif repository.git("for-each-ref", "refs/stash") or any(
            self.present.section(section) != self.base.get(section, {})
            for section in (f"refs:{prefix}", f"index:{prefix}")
        ):
            yield f"{prefix}.git"

    def _ref_conflicts(self, prefix: str) -> Iterator[str]:
        section = f"refs:{prefix}"
        edits = self.edits.get(section)
        if not edits:
            return
        wanted = self.wanted[section]
        after = changed({section: self.present.section(section)}, {section: edits})[section]
        # A branch that one end checked out and the other moved would no longer fit its files.
        branch = after["HEAD"].removeprefix(SYMBOLIC)
        checked_out_here = after["HEAD"] != wanted["HEAD"] and branch in edits
        if checked_out_here or ("HEAD" in edits and after.get(branch) != wanted.get(branch)):
            yield label(section, branch)
        # Git cannot hold both `fix` and `fix/typo`.
        for name in after:
            if any(parent in after for parent in parents(name)):
                yield label(section, name)
