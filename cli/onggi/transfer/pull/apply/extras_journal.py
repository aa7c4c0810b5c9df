"""Reads and writes the journal's sections for what a pull brings besides files, index and refs.

    stash:    commit -> the message of its entry in `git stash list`
    brought:  commit -> `stash`, or the branch that it was given and the worktree that it came from
    history:  `PREFIX.git` -> the name under which that folder is shelved while it is not in place

`brought` lies in the repository's own folder, so it follows a project that is moved, and holds for
a workspace's forks. What it names does not come a second time, even if the user has dropped it.
"""

import contextlib
import errno
import json
import secrets
import shutil
from pathlib import Path

from onggi.transfer.refs import KEPT
from onggi_common.home.files import replace_privately
from onggi_common.home.flush import flush_folder
from onggi_common.home.paths import state_directory
from onggi_common.trees import stashes
from onggi_common.trees.files import Disk
from onggi_common.trees.git import Repository, TreeError, git, records, terminated
from onggi_common.trees.repositories import read_text
from onggi_common.trees.state import Edits, Section, changed, parents

STASH_SUFFIX = " (from the workspace)"
_BROUGHT = "onggi/brought.v1.json"
_SHELF_NAME = "onggi/shelf.v1"


def owns(section: str) -> bool:
    return section.partition(":")[0] in ("stash", "brought", "history")


def present(root: Path, section: str, names: Edits) -> Edits:
    kind, _, prefix = section.partition(":")
    if kind == "history":
        return {name: _shelf_name(root, name) for name in names}
    values = (stashes.read if kind == "stash" else read_brought)(Repository.at(root / prefix))
    return {name: values.get(name) for name in names}


def write(root: Path, section: str, edits: Edits) -> None:
    kind, _, prefix = section.partition(":")
    if kind == "history":
        for name, shelved in edits.items():
            _write_history(root, name, shelved)
    else:
        (_write_stashes if kind == "stash" else _write_brought)(Repository.at(root / prefix), edits)


def describe(section: str, name: str, value: str | None) -> Section:
    """Gives the report's line for an undo or a redo that wrote this value."""
    kind, _, prefix = section.partition(":")
    if kind == "history":
        return {name: "put back" if value else f"moved into {_shelf()}"}
    if kind == "brought":
        return {}
    how = "in the stash list again" if value else f"removed, and kept as {KEPT}{name}"
    return {stash_label(prefix, name): how}


def stash_label(prefix: str, commit: str) -> str:
    return f"stash {commit[:10]}" + (f" (in {prefix})" if prefix else "")


def read_brought(repository: Repository) -> Section:
    """A missing or damaged record counts as empty. At worst, something is then pulled twice."""
    try:
        values = json.loads((repository.common_directory / _BROUGHT).read_bytes())
    except (FileNotFoundError, ValueError):
        return {}
    sound = isinstance(values, dict) and all(isinstance(each, str) for each in values.values())
    return values if sound else {}


def shelve(repository: Repository) -> str:
    """Moves a new repository's `.git` to the shelf, and gives its name there for `write`."""
    name = secrets.token_hex(8)
    (marker := repository.git_directory / _SHELF_NAME).parent.mkdir(exist_ok=True)
    marker.write_text(name)
    flush_folder(repository.git_directory)
    _move(repository.git_directory, _shelf() / name)
    return name


def _shelf() -> Path:
    (folder := state_directory() / "repositories.v1").mkdir(exist_ok=True)
    return folder


def _shelf_name(root: Path, path: str) -> str | None:
    return Disk(root).lstat(path) and (read_text(root / path / _SHELF_NAME) or "the user's own")


def _write_history(root: Path, path: str, shelved: str | None) -> None:
    """Moves a `.git` from the shelf into the tree, or back with all that was committed in it."""
    if shelved:
        if not Disk(root).is_directory(path.rpartition("/")[0]):
            raise TreeError(f"{(root / path).parent} is no longer a folder. Make it one again.")
        _move(_shelf() / shelved, root / path)
    elif (name := read_text(root / path / _SHELF_NAME)).isalnum():
        shutil.rmtree(_shelf() / name, ignore_errors=True)  # A crash may have left a copy.
        _move(root / path, _shelf() / name)
        for folder in parents(path):
            with contextlib.suppress(OSError):  # It is not empty.
                (root / folder).rmdir()


def _move(source: Path, target: Path) -> None:
    """Moves a folder so that neither path ever holds a part of it, even between two disks."""
    try:
        source.rename(target)
        return
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
    arriving, leaving = (each.with_name(f"{each.name}.onggi.tmp") for each in (target, source))
    for leftover in (arriving, leaving):
        shutil.rmtree(leftover, ignore_errors=True)
    flush_folder(shutil.copytree(source, arriving, symlinks=True))
    arriving.rename(target)
    shutil.rmtree(source.rename(leaving))


def _write_brought(repository: Repository, edits: Edits) -> None:
    path = repository.common_directory / _BROUGHT
    path.parent.mkdir(exist_ok=True)
    values = changed({"": read_brought(repository)}, {"": edits}).get("", {})
    replace_privately(path, json.dumps(values))


def _write_stashes(repository: Repository, edits: Edits) -> None:
    """Adds new stashes below the user's own, so that `git stash pop` still gives the user's."""
    layout = "--format=%H%n%gD%n%gn%n%ge%n%gs"
    listed = repository.git("stash", "list", "--no-show-signature", "--date=raw", "-z", layout)
    entries = [record.split("\n", 4) for record in reversed(records(listed, "\0"))]
    new = {commit: message for commit, message in edits.items() if message}
    for commit, message in new.items():
        _push(repository, commit, "", "Onggi", "onggi@localhost", message)
    # Git can only add at the top, so the user's stashes are added again and their old entries
    # dropped.
    lifted = [entry for entry in entries if new and not entry[4].endswith(STASH_SUFFIX)]
    for entry in lifted:
        _push(repository, *entry)
    gone = [entry for entry in entries if entry[0] in edits and entry[0] not in new]
    kept = terminated(f"update {KEPT}{entry[0]} {entry[0]}" for entry in gone)
    repository.git("update-ref", "--stdin", stdin=kept)
    oldest = len(entries) + len(new) + len(lifted) - 1
    for number, entry in enumerate(entries):
        if entry in lifted or entry in gone:
            name = f"stash@{{{oldest - number}}}"
            if repository.git("rev-parse", name)[:-1] != entry[0]:
                raise TreeError(f"The stashes of {repository.directory} just changed. Try again.")
            repository.git("stash", "drop", "--quiet", name)


def _push(
    repository: Repository, commit: str, selector: str, name: str, email: str, message: str
) -> None:
    env = {"GIT_COMMITTER_NAME": name, "GIT_COMMITTER_EMAIL": email}
    if date := selector.partition("{")[2][:-1]:
        env["GIT_COMMITTER_DATE"] = f"@{date}"
    command = ("update-ref", "--create-reflog", "-m", message or "stash", "refs/stash", commit)
    git(repository.directory, *command, env=env)
