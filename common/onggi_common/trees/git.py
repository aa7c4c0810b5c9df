"""Runs git so that reading a repository takes no lock, runs no hook and fetches nothing."""

import os
import subprocess
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

_SETTINGS = {
    "GIT_ALLOW_PROTOCOL": "none",  # An older git does not know GIT_NO_LAZY_FETCH.
    "GIT_NO_LAZY_FETCH": "1",
    "GIT_OPTIONAL_LOCKS": "0",
    "LC_ALL": "C",
}
# Git sets these when it runs us from a hook or an alias. They would point every call at one
# repository.
_REDIRECTIONS = {
    "GIT_COMMON_DIR",
    "GIT_DIR",
    "GIT_INDEX_FILE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_WORK_TREE",
}
COMMAND = ("git", "-c", "core.fsmonitor=", "-c", f"core.hooksPath={os.devnull}")


class TreeError(Exception):
    """A tree could not be read or written. The text is for the user."""


def environment() -> dict[str, str]:
    return {key: value for key, value in os.environ.items() if key not in _REDIRECTIONS} | _SETTINGS


def failure(directory: Path, stderr: bytes) -> TreeError:
    return TreeError(f"git failed in {directory}:\n{os.fsdecode(stderr).strip()}")


def git(
    directory: Path,
    *arguments: str,
    stdin: str = "",
    env: Mapping[str, str] | None = None,
    absent_ok: bool = False,
) -> str:
    """Gives git's output. `absent_ok` accepts exit status 1, which means "not found" in a query."""
    done = subprocess.run(
        [*COMMAND, "-C", directory, *arguments],
        input=os.fsencode(stdin),
        capture_output=True,
        env={**environment(), **(env or {})},
    )
    if done.returncode and not (absent_ok and done.returncode == 1):
        raise failure(directory, done.stderr)
    return os.fsdecode(done.stdout)


def terminated(items: Iterable[str], end: str = "\n") -> str:
    return "".join(item + end for item in items)


def records(output: str, end: str = "\n") -> list[str]:
    return output.split(end)[:-1]


def tree_entries(
    directory: Path, tree: str, env: Mapping[str, str] | None = None
) -> dict[str, tuple[str, str]]:
    """Gives the mode and object id of each path in a tree or a commit."""
    listed = records(git(directory, "ls-tree", "-rz", tree, env=env), "\0")
    rows = (record.replace("\t", " ", 1).split(" ", 3) for record in listed)
    return {path: (mode, object_id) for mode, _, object_id, path in rows}


def worktrees(directory: Path) -> list[dict[str, str]]:
    """Gives git's fields for each worktree, such as `HEAD` and `branch`.

    The main one comes first.
    """
    blocks = records(git(directory, "worktree", "list", "--porcelain"), "\n\n")
    return [dict(line.partition(" ")[::2] for line in block.split("\n")) for block in blocks]


@dataclass(frozen=True)
class Repository:
    directory: Path
    git_directory: Path
    # This differs from `git_directory` in a linked worktree.
    common_directory: Path
    object_format: str

    @classmethod
    def at(cls, directory: Path) -> "Repository":
        """Gives the repository whose top is exactly `directory`."""
        questions = ("--show-object-format", "--show-cdup", "--git-dir")
        object_format, way_up, own = git(directory, "rev-parse", *questions)[:-1].split("\n", 2)
        if way_up:
            raise TreeError(f"{directory / '.git'} is not a git repository. Repair or remove it.")
        common = directory / own
        if (common / "commondir").exists():
            common = directory / git(directory, "rev-parse", "--git-common-dir")[:-1]
        return cls(directory, directory / own, common, object_format)

    @property
    def null_id(self) -> str:
        return "0" * (40 if self.object_format == "sha1" else 64)

    def git(self, *arguments: str, stdin: str = "", absent_ok: bool = False) -> str:
        return git(self.directory, *arguments, stdin=stdin, absent_ok=absent_ok)

    def status(self, *options: str) -> dict[str, str]:
        """Gives each path's two-letter codes. The files inside a submodule are not included."""
        fixed = ("--porcelain", "-z", "--no-renames", "-uall", "--ignore-submodules=dirty")
        codes: dict[str, str] = {}
        for record in records(self.git("status", *fixed, *options), "\0"):
            # A path that was removed from the index but left on disk is listed twice.
            codes[record[3:]] = codes.get(record[3:], "") + record[:2]
        return codes

    def present(self, object_ids: Iterable[str]) -> list[str]:
        """Gives those of the commits that this repository has."""
        # Unlike cat-file, rev-list can be told not to ask a partial clone's server.
        options = ("--no-walk", "--missing=allow-any", "--ignore-missing", "--stdin")
        return self.git("rev-list", *options, stdin=terminated(object_ids)).split()
