"""Reads and writes files, index entries and refs in the user's tree. Each write is atomic."""

import contextlib
import itertools
import os
import secrets
import shutil
import stat
from collections.abc import Iterator
from pathlib import Path
from posixpath import basename

from onggi.transfer.baseline.contents import digest_of
from onggi.transfer.guards.conflict_copies import ignore_like_originals, original_of
from onggi.transfer.pull.apply import extras_journal
from onggi.transfer.pull.letter_case import ExactCaseDisk, case_variants
from onggi.transfer.refs import KEPT, all_refs
from onggi_common.trees import config
from onggi_common.trees.files import DIRECTORY, LINK, Disk, has_content
from onggi_common.trees.git import Repository, git, terminated
from onggi_common.trees.repositories import (
    ASSUME_UNCHANGED,
    SKIP_WORKTREE,
    SYMBOLIC,
    read_control,
    read_index,
)
from onggi_common.trees.state import FILES, Edits, folders_of, parents

_READERS = {"refs": all_refs, "index": read_index, "control": read_control}


def present(root: Path, section: str, names: Edits) -> Edits:
    if extras_journal.owns(section):
        return extras_journal.present(root, section, names)
    if section == FILES:
        disk = ExactCaseDisk(root, case_variants(names))
        return {path: disk.value(path) for path in names}
    kind, _, prefix = section.partition(":")
    values = _READERS[kind](Repository.at(root / prefix))
    return {name: values.get(name) for name in names}


def modes(root: Path, paths: Edits) -> dict[str, int]:
    """Gives the modes of the paths that exist, and of the folders above them, even empty ones."""
    disk = Disk(root)
    found = ((each, disk.lstat(each)) for path in paths for each in (path, *parents(path)))
    return {path: one.st_mode for path, one in found if one and not stat.S_ISLNK(one.st_mode)}


def restore_modes(root: Path, earlier: dict[str, int]) -> None:
    for path, mode in sorted(earlier.items()):
        disk = Disk(root)
        found = disk.lstat(path)
        if not found and stat.S_ISDIR(mode) and disk.is_directory(path.rpartition("/")[0]):
            (root / path).mkdir()
        elif not found or stat.S_IFMT(found.st_mode) != stat.S_IFMT(mode) or found.st_mode == mode:
            continue
        (root / path).chmod(stat.S_IMODE(mode))


def write_files(root: Path, old: Edits, edits: Edits, blobs: Path, draft_name: str) -> set[str]:
    """Gives the paths that were left alone because they no longer held `old`, or were blocked."""
    ignore_like_originals(root, filter(edits.get, edits))
    exact = case_variants(edits)
    # A private file stays private when it is moved. It is recognised by its content or its name.
    disk = Disk(root)
    leaving = ((path, disk.lstat(path)) for path, new in edits.items() if new is None)
    earlier = {
        key: found.st_mode
        for path, found in leaving
        if found and stat.S_ISREG(found.st_mode) and not found.st_mode & stat.S_IROTH
        for key in (old[path], basename(path))
    }
    left = _remove_files(root, old, edits, exact)
    arriving = {path: new for path, new in sorted(edits.items()) if new}
    folders = folders_of(arriving) | {path for path in arriving if arriving[path] == DIRECTORY}
    for folder in sorted(folders & exact):
        ExactCaseDisk(root, exact).respell(folder)
    for path, new in arriving.items():
        mode = earlier.get(new) or earlier.get(basename(path))
        if not _write_file(root, path, old[path], new, blobs, draft_name, mode):
            left.add(path)
    return left


def _remove_files(root: Path, old: Edits, edits: Edits, exact: set[str]) -> set[str]:
    left: set[str] = set()
    # When an entry is applied again, a file's new spelling must not be removed as if it were the
    # old.
    spelled = ExactCaseDisk(root, exact)
    for path in sorted(edits, reverse=True):
        new = edits[path]
        if new not in (None, DIRECTORY) or old[path] is None:
            continue
        if not spelled.lstat(path) and Disk(root).lstat(path):
            continue
        if (now := Disk(root).value(path)) not in (old[path], new, None):
            left.add(path)
        elif now == old[path] != DIRECTORY:
            (root / path).unlink()
        if new is None and Disk(root).is_directory(path.rpartition("/")[0]):
            for folder in (path, *parents(path)):
                # The folder that the user's shell is in must stay.
                if not Path.cwd().is_relative_to(root / folder):
                    with contextlib.suppress(OSError):  # It is not empty.
                        (root / folder).rmdir()
    return left


def _write_file(
    root: Path, path: str, old: str | None, new: str, blobs: Path, draft: str, mode: int | None
) -> bool:
    disk, target = Disk(root), root / path
    if any(disk.lstat(each) and not disk.is_directory(each) for each in parents(path)):
        return False
    # A private file stays private, and so does a version that is saved beside it.
    if (found := disk.lstat(original_of(root, path))) and stat.S_ISREG(found.st_mode):
        mode = found.st_mode
    with _draft(target.with_name(draft)) as arriving:
        if new.startswith(LINK):
            arriving.symlink_to(new.removeprefix(LINK))
        elif has_content(new):
            shutil.copyfile(blobs / digest_of(new), arriving)
            mode = (mode or arriving.stat().st_mode) & 0o666
            arriving.chmod(mode | (mode & 0o444) >> 2 if new.startswith("executable") else mode)
        return _replace(root, path, old, new, arriving)


@contextlib.contextmanager
def _draft(path: Path) -> Iterator[Path]:
    """Gives a temporary path to write to. If the write fails, the path and its new folders go."""
    made = list(itertools.takewhile(lambda folder: not folder.exists(), path.parents))
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)
        yield path
    finally:
        path.unlink(missing_ok=True)
        with contextlib.suppress(OSError):  # The write succeeded, so it is not empty.
            for folder in made:
                folder.rmdir()


def _replace(root: Path, path: str, old: str | None, new: str, arriving: Path) -> bool:
    target = root / path
    now = Disk(root).value(path)
    if now == DIRECTORY and new != DIRECTORY:
        for folder, _, _ in os.walk(target, topdown=False):
            with contextlib.suppress(OSError):
                os.rmdir(folder)
        now = "" if target.exists() else None
    # The path may be empty because the file or folder that it held has just been removed.
    if now != old and not (now is None and (DIRECTORY in (old, new, now) or old is None)):
        return now == new
    if new == DIRECTORY:
        target.mkdir(exist_ok=True)
    else:
        arriving.replace(target)
    return True


def write_section(root: Path, section: str, old: Edits, edits: Edits) -> None:
    if extras_journal.owns(section):
        extras_journal.write(root, section, edits)
        return
    kind, _, prefix = section.partition(":")
    repository = Repository.at(root / prefix)
    if kind == "index":
        _write_index(repository, edits)
    elif kind == "refs":
        _write_refs(repository, old, edits)
    else:
        for name, text in edits.items():
            _write_control(repository.git_directory / name, text)


def _write_index(repository: Repository, edits: Edits) -> None:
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
            git(repository.directory, *command, stdin=terminated(items, "\0"), env=env)

    lines = [
        (*line.split(" ", 1), path)
        for path, entry in edits.items()
        for line in (entry or "").splitlines()
    ]
    removals = [f"0 {repository.null_id} 0\t{path}" for path in sorted(edits, reverse=True)]
    update(removals + [f"{entry}\t{path}" for _, entry, path in lines], "--index-info")
    for flag, option in (
        (SKIP_WORKTREE, "--skip-worktree"),
        (ASSUME_UNCHANGED, "--assume-unchanged"),
    ):
        update([path for flags, _, path in lines if flag in flags], option, "--stdin")
    if (repository.git_directory / "MERGE_HEAD").exists():
        # `git merge --abort` treats a file as edited until the index has recorded its size and
        # times.
        options = ("-q", "--unmerged", "--ignore-submodules", "--refresh")
        git(repository.directory, "update-index", *options, env=env, absent_ok=True)


def _write_refs(repository: Repository, old: Edits, edits: Edits) -> None:
    def command(name: str) -> str:
        # Given the old value, git refuses if a commit was made here a moment ago.
        was = old.get(name) or repository.null_id
        expected = "" if SYMBOLIC in was or name.startswith(KEPT) else f" {was}"
        return (
            f"update {name} {edits[name]}{expected}" if edits[name] else f"delete {name}{expected}"
        )

    def step(name: str) -> int:
        # These need separate transactions: git cannot swap `fix` for `fix/typo` in one, nor move
        # HEAD together with its branch.
        if name.startswith(KEPT):
            return 0 if edits[name] else 3
        return 1 if name == "HEAD" else 3 if edits[name] else 2

    direct = [name for name, new in edits.items() if SYMBOLIC not in (new or "")]
    for number in sorted(set(map(step, direct))):
        commands = terminated(command(name) for name in direct if step(name) == number)
        repository.git("update-ref", "--no-deref", "-m", "onggi pull", "--stdin", stdin=commands)
    if SYMBOLIC in (head := edits.get("HEAD") or ""):
        repository.git("symbolic-ref", "-m", "onggi pull", "HEAD", head.removeprefix(SYMBOLIC))


def _write_control(path: Path, text: str | None) -> None:
    if text is None:
        path.unlink(missing_ok=True)
        # To git, even an empty rebase-merge/ means that a rebase is under way.
        with contextlib.suppress(OSError):
            path.parent.rmdir()
        return
    with _draft(path.with_name(f"onggi-{secrets.token_hex(8)}.tmp")) as draft:
        draft.write_bytes(os.fsencode(text))
        draft.replace(path)
