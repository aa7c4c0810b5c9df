"""Reads the sandbox's own state, in the sections that a pull compares. Nothing here writes."""

import os
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from onggi_common.trees import repositories
from onggi_common.trees.files import DIRECTORY, Disk
from onggi_common.trees.git import Repository, records
from onggi_common.trees.repositories import GITLINK
from onggi_common.trees.state import FILES, Section, State
from onggi_worker.trees import left_behind, worktrees

_FERMENTS = ".kimchi/ferments"
_SUBMODULE = f" {GITLINK} "


class TreeScan:
    def __init__(self, root: Path, base: State, disk: Disk) -> None:
        self.root, self.base = root, base
        self._disk = disk
        self._known = base.get(FILES, {})
        self.files: Section = {}
        self.state: State = {FILES: self.files}
        self.repositories: dict[str, Repository] = {}
        self.rebuildable = left_behind.Rebuildable(root, self._wanted)
        # Git looks for each repository's untracked and ignored files meanwhile.
        self._meanwhile = ThreadPoolExecutor(1)
        self.ignored: list[Future[list[Path]]] = []
        # A file that was sent is read even if git now ignores it.
        for path, old in self._known.items():
            self._add(path, with_directory=old == DIRECTORY)
        self._walk("", with_directories=True)
        for folder in {_FERMENTS, *(p[: p.index(_FERMENTS)] + _FERMENTS for p in self._ferments())}:
            if self._disk.is_directory(folder):
                self._walk(f"{folder}/", with_directories=False)

    def _ferments(self) -> list[str]:
        return [path for path in self._known if f"/{_FERMENTS}/" in path]

    def _add(self, path: str, with_directory: bool = False) -> None:
        value = self.files.get(path) or self._disk.value(path)
        if value and value != "special" and (with_directory or value != DIRECTORY):
            self.files[path] = value

    def _walk(self, top: str, with_directories: bool) -> None:
        waiting = [top]
        while waiting:
            prefix = waiting.pop()
            names = os.listdir(self.root / prefix)
            if ".git" in names:
                self._add_repository(prefix)
                continue
            for path in (prefix + name for name in names):
                if not self._disk.is_directory(path):
                    self._add(path)
                elif not self.rebuildable.holds(f"{path}/"):
                    self._add(path, with_directories)
                    waiting.append(f"{path}/")

    def _add_repository(self, prefix: str) -> None:
        repository = Repository.at(self.root / prefix)
        if self._is_worktree(prefix, repository):
            return
        self.repositories[prefix] = repository
        # `git status` would check every tracked file a second time.
        others = ("ls-files", "-z", "--others", "--exclude-standard")
        untracked = self._meanwhile.submit(repository.git, *others)
        self.ignored.append(self._meanwhile.submit(left_behind.ignored, repository))
        index = self.state[f"index:{prefix}"] = repositories.read_index(repository)
        self.state[f"refs:{prefix}"] = repositories.read_refs(repository)
        self.state[f"control:{prefix}"] = repositories.read_control(repository)
        for name, entry in index.items():
            path = prefix + name
            if _SUBMODULE in entry:
                self._add(path, with_directory=True)
                if self._disk.lstat(f"{path}/.git"):
                    self._add_repository(f"{path}/")
            elif path not in self.files:
                self._add(path)
        for name in records(untracked.result(), "\0"):
            if self.rebuildable.holds(prefix + name):
                continue
            if name.endswith("/"):
                self._add_repository(prefix + name)
            else:
                self._add(prefix + name)

    def new_repositories(self) -> Section:
        """Gives the object format of each repository that was created here and can be pulled.

        One with a merge or rebase under way is left out. So is a clone, since its history may be
        huge and its remote has most of it.
        """
        return {
            prefix: repository.object_format
            for prefix, repository in self.repositories.items()
            if f"refs:{prefix}" not in self.base
            and len(refs := self.state[f"refs:{prefix}"]) > 1
            and not any(name.startswith("refs/remotes/") for name in refs)
            and not repositories.read_shallow(repository)
            and all(name.startswith("info/") for name in self.state[f"control:{prefix}"])
        }

    def _is_worktree(self, prefix: str, repository: Repository) -> bool:
        """Whether it is a linked worktree, made here, of a repository in this tree."""
        return (
            repository.git_directory != repository.common_directory
            and f"refs:{prefix}" not in self.base
            and repository.common_directory.resolve().is_relative_to(self.root.resolve())
            and any(
                each.path == repository.directory.resolve() for each in worktrees.linked(repository)
            )
        )

    def _wanted(self) -> Iterator[str]:
        yield from self._known
        for prefix in self.repositories:
            yield from (prefix + name for name in self.state[f"index:{prefix}"])
