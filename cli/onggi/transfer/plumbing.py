"""Git and line merges for a pull, such that no hook, filter or merge driver can run."""

import os
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import IO, Literal

from onggi_common.trees import config, git
from onggi_common.trees.git import Repository, terminated
from onggi_common.trees.repositories import SKIP_WORKTREE
from onggi_common.trees.state import Edits

NO_CONFIG = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1", "GIT_CONFIG_COUNT": "0"}
# A larger file is not merged by lines, so its earlier content need not be kept.
LARGEST_MERGED = 8 << 20
BLOCK_BYTES = 2**18
_MOST_CONFLICTS = 127  # above this, merge-file's status is an error
# The side that settles a conflict, if one does.
Favour = Literal["ours", "theirs"] | None


def run(
    directory: Path,
    *arguments: str,
    stdin: IO[bytes] | None = None,
    env: Mapping[str, str] | None = None,
) -> subprocess.CompletedProcess[bytes]:
    return subprocess.run(
        [*git.COMMAND, "-C", directory, *arguments],
        stdin=stdin or subprocess.DEVNULL,
        capture_output=True,
        env={**git.environment(), **(env or {})},
    )


def blob(directory: Path, object_id: str) -> bytes | None:
    done = run(directory, "cat-file", "blob", object_id)
    return None if done.returncode else done.stdout


class Blobs:
    """Reads any number of a repository's blobs through one process, which starts at the first."""

    def __init__(self, directory: Path, env: Mapping[str, str]) -> None:
        self._command = [*git.COMMAND, "-C", str(directory), "cat-file", "--batch"]
        self._env = {**git.environment(), **env}
        self._process: subprocess.Popen[bytes] | None = None
        self._unread = 0

    def open(self, object_id: str) -> int | None:
        """Makes it the blob that `blocks` reads, and returns its size. None if it is missing."""
        if self._unread:
            self.close()
        if not self._process:
            pipe = subprocess.PIPE
            self._process = subprocess.Popen(self._command, stdin=pipe, stdout=pipe, env=self._env)
        assert self._process.stdin
        assert self._process.stdout
        self._process.stdin.write(f"{object_id}\n".encode())
        self._process.stdin.flush()
        size = self._process.stdout.readline().split()[2:]
        # A newline follows the content.
        self._unread = int(size[0]) + 1 if size else 0
        return self._unread - 1 if size else None

    def blocks(self) -> Iterator[bytes]:
        assert self._process
        assert self._process.stdout
        while block := self._process.stdout.read(min(self._unread, BLOCK_BYTES)):
            self._unread -= len(block)
            yield block if self._unread else block[:-1]

    def read(self, object_id: str) -> bytes | None:
        """None if it is missing, or too large to merge."""
        size = self.open(object_id)
        return None if size is None or size > LARGEST_MERGED else b"".join(self.blocks())

    def close(self) -> None:
        if self._process:
            with self._process:
                self._process.kill()
        self._process, self._unread = None, 0


def is_text(content: bytes) -> bool:
    return len(content) <= LARGEST_MERGED and b"\0" not in content


def merge_lines(
    ours: bytes | None, base: bytes | None, theirs: bytes | None, favour: Favour = None
) -> tuple[bytes, bool] | None:
    """The merged text and whether it is free of conflicts; None unless all three are text."""
    with tempfile.TemporaryDirectory() as folder:
        sides = {"here": ours, "base": base, "sandbox": theirs}
        for name, content in sides.items():
            if content is None or not is_text(content):
                return None
            Path(folder, name).write_bytes(content)
        options = ("--stdout", f"--{favour}") if favour else ("--stdout",)
        done = run(Path(folder), "merge-file", *options, *sides, env=NO_CONFIG)
    return (done.stdout, not done.returncode) if 0 <= done.returncode <= _MOST_CONFLICTS else None


def write_index(repository: Repository, edits: Edits) -> None:
    # Git passes a recently written file through its filter whenever it saves the index.
    settings = {"core.sparseCheckout": "false", "index.sparse": "false"}
    for key, _ in config.read_entries(repository):
        if key.startswith("filter."):
            name = key.rpartition(".")[0]
            settings |= {f"{name}.clean": "", f"{name}.process": "", f"{name}.required": "false"}
    env = {"GIT_CONFIG_COUNT": str(len(settings))}
    for number, (key, value) in enumerate(settings.items()):
        env |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}

    def update(items: list[str], *options: str) -> None:
        if items:
            command = ("update-index", "-z", *options)
            git.git(repository.directory, *command, stdin=terminated(items, "\0"), env=env)

    lines = [
        (*line.split(" ", 1), path)
        for path, entry in edits.items()
        for line in (entry or "").splitlines()
    ]
    removals = [f"0 {repository.null_id} 0\t{path}" for path in sorted(edits, reverse=True)]
    update(removals + [f"{entry}\t{path}" for _, entry, path in lines], "--index-info")
    for flag, option in ((SKIP_WORKTREE, "--skip-worktree"), ("a", "--assume-unchanged")):
        update([path for flags, _, path in lines if flag in flags], option, "--stdin")
    if (repository.git_directory / "MERGE_HEAD").exists():
        # `git merge --abort` takes a file for edited until the index has its size and times.
        options = ("-q", "--unmerged", "--ignore-submodules", "--refresh")
        git.git(repository.directory, "update-index", *options, env=env, absent_ok=True)
