"""Lists what a tree holds besides the files, index and refs that a pull compares."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from onggi_common.trees import config, lfs, stashes
from onggi_common.trees.git import Repository, TreeError, records, terminated
from onggi_common.trees.repositories import read_text
from onggi_worker.trees import left_behind, worktrees
from onggi_worker.trees.local_state import TreeScan

# A pull brings the first three kinds of ref. The others are git's own records, or copies of a
# server's refs.
_ACCOUNTED_FOR = (
    *("heads", "tags", "notes"),
    *("stash", "remotes", "prefetch", "pull", "replace", "original", "bisect", "rewritten"),
    "onggi",  # A teleport reported these backups when it made them.
)
# At most this many repositories in ignored folders or elsewhere in the home are examined.
_MOST_STRAYS = 20


class Extras:
    def __init__(self, scan: TreeScan, other_trees: Iterable[str] = ()) -> None:
        self._scan, self._root = scan, scan.root
        self._trees = {scan.root, *map(Path, other_trees)}
        self._worktrees: set[Path] = set()
        # By name, the reason why something cannot be pulled.
        self._stranded: dict[str, str] = {}
        self._ignored = [path for each in scan.ignored for path in each.result()]
        self.repositories = {at: self._of(each, at) for at, each in scan.repositories.items()}
        self.lfs_stores = {
            prefix: lfs.directory(each, config.read_entries(each))
            for prefix, each in scan.repositories.items()
        }
        self._strays: set[Path] = set()

    def needed_lfs(self, prefix: str, object_ids: list[str]) -> list[str]:
        """Gives the objects that unpushed work refers to. A remote's server has all the others."""
        if not object_ids:
            return []
        own = self.repositories[prefix]
        starts = ["HEAD", *own["stashes"], *(tip["commit"] for tip in own["tips"])]
        more = ("--branches", "--tags", "--indexed-objects", "--not", "--remotes")
        unpushed = lfs.pointed_at(self._scan.repositories[prefix], starts, *more)
        return sorted(unpushed.intersection(object_ids))

    def to_json(self) -> dict[str, Any]:
        tops = [*left_behind.beside(self._trees), *self._ignored]
        listed = left_behind.listed(self._root, tops, self._is_seen)
        return {
            "repositories": self.repositories,
            "stranded": self._stranded,
            "rebuildable": self._scan.rebuildable.found,
            "leftovers": listed,
        }

    def _is_seen(self, path: Path) -> bool:
        if path in self._trees or path in self._worktrees:
            return True
        name = left_behind.label(self._root, path)
        is_news = path not in self._strays and len(self._strays) < _MOST_STRAYS
        if is_news and os.path.isdir(path / ".git"):
            self._strays.add(path)
            if _holds_work(path):
                self._stranded[name] = "a repository that is not the project's; push its work there"
        return name in self._scan.files or name in self._stranded

    def _of(self, repository: Repository, prefix: str) -> dict[str, Any]:
        tips = [_tip("detached", "", commit) for commit in worktrees.abandoned(repository)]
        linked = worktrees.linked(repository)
        detached = _unnamed(
            repository, [each.head for each in linked if each.head and not each.branch]
        )
        stashed = stashes.read(repository)
        for folder in (repository.git_directory, *repository.common_directory.glob("worktrees/*")):
            for name in ("MERGE_AUTOSTASH", "rebase-merge/autostash", "rebase-apply/autostash"):
                if aside := read_text(folder / name).strip():
                    stashed[aside] = "autostash"
        for each in linked:
            place = left_behind.label(self._root, each.path)
            name = each.branch.removeprefix("refs/heads/") if each.branch else each.path.name
            if commit := self._edits(each, place):
                tips.append(_tip(name, place, commit, edits=True, head=each.head))
            elif each.head and not each.branch and each.head in detached:
                tips.append(_tip(name, place, each.head))
        for name in self._other_refs(repository, prefix):
            self._stranded[f"{prefix}.git/{name}"] = "only branches, tags and notes come home"
        return {"stashes": stashed, "tips": tips}

    def _edits(self, worktree: worktrees.Worktree, place: str) -> str | None:
        self._worktrees.add(worktree.path)
        try:
            edits = worktrees.edits(worktree)
            if worktree.exists:
                self._ignored += left_behind.ignored(Repository.at(worktree.path))
        except (TreeError, OSError) as error:
            reason = str(error).rpartition("\n")[2]
            self._stranded[place] = f"git cannot record this worktree's edits: {reason}"
            return None
        for path in edits.left:
            reason = "a repository inside a worktree; commit and push it there"
            self._stranded[left_behind.label(self._root, path)] = reason
        return edits.commit

    def _other_refs(self, repository: Repository, prefix: str) -> list[str]:
        listed = repository.git("for-each-ref", "--format=%(refname) %(objectname)")
        refs = dict(line.split(" ") for line in records(listed))
        other = {
            name: tip for name, tip in refs.items() if name.split("/")[1] not in _ACCOUNTED_FOR
        }
        unnamed = _unnamed(repository, list(other.values()))
        return [name for name, tip in other.items() if tip in unnamed]


def _tip(
    name: str, place: str, commit: str, edits: bool = False, head: str | None = None
) -> dict[str, object]:
    return {"name": name, "place": place, "commit": commit, "edits": edits, "head": head}


def _holds_work(directory: Path) -> bool:
    """Whether the repository has a commit, a stash or an edit that no remote has."""
    try:
        repository = Repository.at(directory)
        unpushed = repository.git("rev-list", "-1", "--all", "--not", "--remotes", "--tags")
        return bool(unpushed or repository.status())
    except TreeError:
        return False


def _unnamed(repository: Repository, commits: list[str]) -> set[str]:
    """Gives those of the commits, and of their ancestors, that no branch or tag leads to."""
    if not commits:
        return set()
    options = ("--ignore-missing", "--stdin", "--not", "--branches", "--tags", "--remotes")
    return set(repository.git("rev-list", *options, stdin=terminated(commits)).split())
