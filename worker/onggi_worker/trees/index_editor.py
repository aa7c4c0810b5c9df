"""Edits git's index entry by entry, so that what was staged here stays staged."""

import os
import shutil
import tempfile
import time
from pathlib import Path

from onggi_common.trees.git import Repository, git, terminated
from onggi_common.trees.repositories import (
    ASSUME_UNCHANGED,
    GITLINK,
    INTENT_TO_ADD,
    SKIP_WORKTREE,
)
from onggi_common.trees.state import Changes, Edits, Section
from onggi_worker.trees.blob_files import Made
from onggi_worker.trees.index_file import write_index

# With these settings on, git would set and clear skip-worktree bits by itself.
_AS_TOLD = ("-c", "core.sparseCheckout=false", "-c", "index.sparse=false")


def has_lfs() -> bool:
    return shutil.which("git-lfs") is not None


class _Entries:
    """Sorts the new entries by the method that adds each of them to the index."""

    def __init__(self, edits: Edits, made: Made) -> None:
        self.known: dict[str, tuple[str, os.stat_result]] = {}
        self.intended: Section = {}
        self.others: list[str] = []
        self.flagged: dict[str, list[str]] = {SKIP_WORKTREE: [], ASSUME_UNCHANGED: []}
        for path, lines in edits.items():
            for line in lines.split("\n") if lines else ():
                flags, _, entry = line.partition(" ")
                if INTENT_TO_ADD in flags:
                    self.intended[path] = entry.partition(" ")[0]
                elif (file := made.get(path)) and not file.has_returns:
                    self.known[path] = entry, file.status
                else:
                    self.others.append(f"{entry}\t{path}")
                for flag in flags.replace(INTENT_TO_ADD, ""):
                    self.flagged[flag].append(path)


def update(
    repository: Repository, edits: Edits, base: Section, work_tree: Path, made: Made
) -> None:
    """Edits a copy of the index, which then replaces the index under git's own lock.

    Only a repository that has no index yet has `made` files.
    """
    index = repository.git_directory / "index"
    lock = index.with_suffix(".lock")
    removals = [f"0 {repository.null_id} 0\t{path}" for path in edits if path in base]
    entries = _Entries(edits, made)
    lock.touch(exist_ok=False)
    try:
        with tempfile.TemporaryDirectory(dir=repository.git_directory) as scratch:
            draft = Path(scratch, "index")
            if entries.known:
                write_index(draft, entries.known, repository.object_format)
            elif index.exists():
                shutil.copy2(index, draft)
            env = {"GIT_INDEX_FILE": str(draft)}

            def update_index(items: list[str], *options: str) -> None:
                if items:
                    command = (*_AS_TOLD, "update-index", "-z", *options)
                    git(repository.directory, *command, stdin=terminated(items, "\0"), env=env)

            # Removals go in reverse order, since git shifts all later entries after each one.
            update_index(removals[::-1] + entries.others, "--index-info")
            if entries.intended:
                _intend(repository, entries.intended, Path(scratch, "tree"), work_tree, env)
            update_index(entries.flagged[SKIP_WORKTREE], "--skip-worktree", "--stdin")
            update_index(entries.flagged[ASSUME_UNCHANGED], "--assume-unchanged", "--stdin")
            draft.replace(index)
    finally:
        lock.unlink()


def _intend(
    repository: Repository, modes: Section, stand_ins: Path, work_tree: Path, env: dict[str, str]
) -> None:
    """Adds intent-to-add entries.

    Only `git add -N` can, and it needs files, so we make stand-ins.
    """
    for path, mode in modes.items():
        stand_in = stand_ins / path
        stand_in.parent.mkdir(parents=True, exist_ok=True)
        if mode == GITLINK:
            stand_in.mkdir()
            (stand_in / ".git").symlink_to(work_tree / path / ".git")
        elif mode == "120000":
            stand_in.symlink_to("nowhere")
        else:
            stand_in.touch(int(mode[-3:], 8))
    env = env | {"GIT_DIR": str(repository.git_directory), "GIT_WORK_TREE": str(stand_ins)}
    options = ("--intent-to-add", "--force", "--ignore-removal", ".")
    git(stand_ins, *_AS_TOLD, "-c", "core.fileMode=true", "add", *options, env=env)


def refresh(directory: Path, filtered: dict[str, list[str]], edits: Changes, prefix: str) -> None:
    """Has git record which files match the index, so that the first `git status` is quick.

    A filter's program stays on the laptop. For the files that it found unchanged there, a stand-in
    filter prints the staged blob, and git trusts that until the file is edited.
    """
    for name, paths in filtered.items():
        arrived = edits.get("files:", {})
        fresh = [p for p in paths if prefix + p in arrived and p in edits[f"index:{prefix}"]]
        fresh = [path for path in fresh if (directory / path).is_file()]
        if not fresh or (name == "lfs" and has_lfs()):
            continue
        # Git checks a file again if it is no older than the index.
        earlier = time.time() - 2
        for path in fresh:
            if os.lstat(directory / path).st_mtime > earlier:
                os.utime(directory / path, (earlier, earlier), follow_symlinks=False)
        stand_in = f"filter.{name}.clean=git cat-file blob :0:%f"
        command = ("-c", stand_in, "update-index", "-z", "--stdin")
        git(directory, *command, stdin=terminated(fresh, "\0"))
    git(directory, "update-index", "-q", "--unmerged", "--ignore-submodules", "--refresh")
