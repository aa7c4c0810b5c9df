"""Runs git for a run's snapshots, in the project's repositories or in a git directory of ours."""

import os
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from onggi_common.trees.git import COMMAND
from onggi_worker.system.environment import plain_environment

_UNOPENED = re.compile(r"^warning: could not open directory '(.*)/': ", re.MULTILINE)


class ChangesError(Exception):
    pass


@dataclass(frozen=True)
class OwnGit:
    """Runs git in a git directory of our own, which none of the user's settings affect."""

    directory: Path

    def create(self, object_format: str, objects: Path | None) -> None:
        """Creates the directory. It borrows from `objects`, and writes nothing there."""
        options = ("--quiet", "--bare", "--template=", f"--object-format={object_format}")
        git(self.directory.parent, "init", *options, str(self.directory))
        if objects:
            (self.directory / "objects/info/alternates").write_bytes(bytes(objects) + b"\n")

    def __call__(self, root: Path, *arguments: str, index: Path | None = None, **more: Any) -> str:
        variables = {
            "GIT_DIR": str(self.directory),
            "GIT_WORK_TREE": str(root),
            "GIT_INDEX_FILE": str(index or self.directory / "no-index"),
            "GIT_CONFIG_GLOBAL": os.devnull,
            "GIT_CONFIG_SYSTEM": os.devnull,
        }
        return git(root, *arguments, variables=variables | more.pop("variables", {}), **more)


def ask(cwd: Path, *arguments: str) -> str:
    """Returns git's output without the last newline, or "" if git fails."""
    try:
        return git(cwd, *arguments).removesuffix("\n")
    except ChangesError:
        return ""


def is_ignored(folder: Path) -> bool:
    """Whether git ignores the folder. A repository's root never is, though `*` matches it."""
    return not (folder / ".git").exists() and bool(ask(folder, "check-ignore", "."))


def git(
    cwd: Path,
    *arguments: str,
    variables: dict[str, str] | None = None,
    feed: str = "",
    output: IO[bytes] | None = None,
    unopened: list[str] | None = None,
) -> str:
    """Unlike a transfer's runner, this can stream a patch to a file, and reads git's warnings."""
    done = subprocess.run(
        [*COMMAND, "-c", "core.safecrlf=false", *arguments],
        cwd=cwd,
        env=plain_environment() | {"LC_ALL": "C"} | (variables or {}),
        input=os.fsencode(feed),
        stdout=output or subprocess.PIPE,
        stderr=subprocess.PIPE,
    )
    if done.returncode:
        words = done.stderr.decode(errors="replace").strip()[-400:]
        raise ChangesError(f"cannot record the project's files: {words or 'git was stopped'}")
    if unopened is not None:
        unopened += _UNOPENED.findall(os.fsdecode(done.stderr))
    return os.fsdecode(done.stdout or b"")
