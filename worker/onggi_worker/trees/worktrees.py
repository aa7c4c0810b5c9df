"""Finds the work that no branch holds: edits in linked worktrees, and detached commits.

A worktree's edits are made into a commit, as `git stash create` would do. That adds objects to the
repository, and changes no ref, index or file.
"""

import contextlib
import os
import re
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path

from onggi_common.trees.git import Repository, TreeError, git, records, terminated, worktrees
from onggi_common.trees.repositories import read_text
from onggi_worker.trees.left_behind import Rebuildable

_CHECKOUT = re.compile(r"checkout: moving from (?:([0-9a-f]{40,64}) to )?")


@dataclass(frozen=True)
class Worktree:
    path: Path
    # There is no head before the first commit, and no branch while it is detached.
    head: str | None
    branch: str | None

    @property
    def exists(self) -> bool:
        return (self.path / ".git").exists()


@dataclass(frozen=True)
class Edits:
    # The same edits always give the same commit. A clean worktree has none.
    commit: str | None
    # These folders have changes that the commit cannot hold, as each is a repository of its own.
    left: list[Path]


def linked(repository: Repository) -> list[Worktree]:
    """Gives the linked worktrees. Git still knows the head of one whose folder is gone."""
    if not (repository.common_directory / "worktrees").is_dir():
        return []
    found = []
    for fields in worktrees(repository.directory)[1:]:
        head = fields.get("HEAD", repository.null_id)
        known = None if head == repository.null_id else head
        found.append(Worktree(Path(fields["worktree"]), known, fields.get("branch")))
    return found


def edits(worktree: Worktree) -> Edits:
    if not worktree.exists:
        return Edits(None, [])
    repository = Repository.at(worktree.path)
    status = repository.status("--ignore-submodules=none")
    rebuildable = Rebuildable(
        worktree.path, lambda: records(repository.git("ls-files", "-z"), "\0")
    )
    paths = [path for path, codes in status.items() if codes != "??" or not rebuildable.holds(path)]
    nested = {path for path in paths if os.path.exists(worktree.path / path / ".git")}
    own = {each.path for each in linked(repository)} if nested else set()
    left = sorted({worktree.path / path for path in nested} - own)
    if not (changed := [path for path in paths if path not in nested]):
        return Edits(None, left)
    unstaged = [path for path in changed if not status[path].endswith(" ")]
    return Edits(_commit(repository, worktree.head, unstaged), left)


def _commit(repository: Repository, head: str | None, unstaged: list[str]) -> str | None:
    date = repository.git("rev-list", "-1", "--timestamp", head).split()[0] if head else "0"
    who = {"NAME": "Onggi", "EMAIL": "onggi@localhost", "DATE": f"@{date} +0000"}
    env = {f"GIT_{role}_{key}": who[key] for role in ("AUTHOR", "COMMITTER") for key in who}

    def run(*arguments: str, stdin: str = "") -> str:
        return git(repository.directory, *arguments, stdin=stdin, env=env)[:-1]

    with tempfile.TemporaryDirectory() as folder:
        env["GIT_INDEX_FILE"] = f"{folder}/index"
        if (index := repository.git_directory / "index").exists():
            shutil.copy2(index, folder)
        trees = {}
        # This fails if the index holds a conflict, whose sides are then in the files.
        with contextlib.suppress(TreeError):
            trees["Staged"] = run("write-tree")
        options = ("--add", "--remove", "--replace", "-z", "--stdin")
        run("update-index", *options, stdin=terminated(unstaged, "\0"))
        trees["Uncommitted"] = run("write-tree")
    tip, last = head, head and run("rev-parse", f"{head}^{{tree}}")
    for kind, tree in trees.items():
        if tree != last:
            message = f"{kind} edits of the worktree {repository.directory.name}\n"
            parents = ("-p", tip) if tip else ()
            tip, last = run("commit-tree", "--no-gpg-sign", *parents, tree, stdin=message), tree
    return None if tip == head else tip


def abandoned(repository: Repository) -> list[str]:
    """Gives the last commit of each run that was made on a detached HEAD and left by a checkout.

    Any other commit that only a reflog holds was amended, rebased or reset away on purpose.
    """
    common, left = repository.common_directory, []
    for log in (common / "logs/HEAD", *sorted(common.glob("worktrees/*/logs/HEAD"))):
        committed = False
        for line in records(read_text(log)):
            ids, _, message = line.partition("\t")
            if not (checkout := _CHECKOUT.match(message)):
                committed = True
            elif not checkout[1]:
                committed = False
            elif not ids.startswith(f"{checkout[1]} {checkout[1]}"):
                left += [checkout[1]] * committed
                committed = False
    if not left:
        return []
    options = ("--parents", "--ignore-missing", "--stdin", "--not", "--all")
    graph = [
        line.split()
        for line in records(repository.git("rev-list", *options, stdin=terminated(left)))
    ]
    ends = {line[0] for line in graph} - {parent for line in graph for parent in line[1:]}
    return [commit for commit in dict.fromkeys(left) if commit in ends]
