"""Reads the sandbox's own state, in the sections that a pull compares. Nothing here writes."""

import os
from pathlib import Path

from onggi_common.trees import repositories
from onggi_common.trees.files import DIRECTORY, Disk
from onggi_common.trees.git import Repository, records
from onggi_common.trees.repositories import GITLINK
from onggi_common.trees.state import FILES, Section, State

_FERMENTS = ".kimchi/ferments"
_SUBMODULE = f" {GITLINK} "


class Look:
    def __init__(self, root: Path, base: State, disk: Disk) -> None:
        self.root, self.base = root, base
        self._disk = disk
        self._known = base.get(FILES, {})
        self.files: Section = {}
        self.state: State = {FILES: self.files}
        self.repositories: dict[str, Repository] = {}
        # What was sent is looked at even if git has come to ignore it.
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
                self._add(path, with_directories)
                if self._disk.is_directory(path):
                    waiting.append(f"{path}/")

    def _add_repository(self, prefix: str) -> None:
        repository = self.repositories[prefix] = Repository.at(self.root / prefix)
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
        # Not `git status`, which would look at each tracked file once more.
        untracked = repository.git("ls-files", "-z", "--others", "--exclude-standard")
        for name in records(untracked, "\0"):
            if name.endswith("/"):
                self._add_repository(prefix + name)
            else:
                self._add(prefix + name)

    def stashes(self, prefix: str) -> int:
        return len(self.repositories[prefix].git("stash", "list", "--format=%H").split())

    def unpulled(self) -> list[str]:
        """Work that is only here: not in the state last exchanged, nor on a remote's branch."""
        lines = []
        for prefix, repository in self.repositories.items():
            where = f" in {prefix}" if prefix else ""
            safe = "".join(
                f"^{tip}\n" for tip in repository.present(repositories.tips(self.base, prefix))
            )
            for name, tip in self.state[f"refs:{prefix}"].items():
                if name.startswith(("refs/heads/", "HEAD")) and " " not in tip:
                    options = ("--count", tip, "--stdin", "--not", "--remotes")
                    if count := int(repository.git("rev-list", *options, stdin=safe)):
                        branch = name.removeprefix("refs/heads/")
                        lines.append(f"{count} commit{'s' * (count > 1)} on {branch}{where}")
            if count := self.stashes(prefix):
                lines.append(f"{count} stash{'es' * (count > 1)}{where}")
        return lines + sorted(self._uncommitted())

    def _uncommitted(self) -> set[str]:
        paths = set()
        for path in self.files | self._known:
            new, old = self.files.get(path), self._known.get(path)
            if new == old or DIRECTORY in (new, old):
                continue
            prefix = max(filter(path.startswith, self.repositories), key=len, default=None)
            if prefix is None or (new and path.removeprefix(prefix) not in self._index(prefix)):
                paths.add(path)
        for prefix, repository in self.repositories.items():
            index = self.base.get(f"index:{prefix}", {})
            paths.update(
                prefix + name
                for name in repository.status()
                if self.files.get(prefix + name) != self._known.get(prefix + name)
                or self._index(prefix).get(name) != index.get(name)
            )
        return paths

    def _index(self, prefix: str) -> Section:
        return self.state[f"index:{prefix}"]
