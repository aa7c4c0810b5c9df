"""Restores, from the history, the files of a first teleport that a power cut damaged.

Waiting for all of a seed's files to reach the disk would make a teleport a quarter slower. Their
pack is already flushed, so a mark that lists them is enough until `unflushed.py` has flushed them.
`python -m onggi_worker.trees.mending` runs when a sandbox starts and finds such a mark.
"""

import contextlib
import fcntl
import os
import shutil
import stat
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, NamedTuple

from onggi_common.home.flush import FEW, flush_folder, flush_paths
from onggi_common.trees import git
from onggi_common.trees.files import Disk
from onggi_common.trees.git import TreeError
from onggi_common.trees.state import load_record, parents, save_record
from onggi_worker.trees import unflushed
from onggi_worker.trees.blob_files import Made, PackedFile, start_git, unpack


class _Marked(NamedTuple):
    object_id: str
    value: str
    mode: int
    modified_ns: int
    inode: int


@contextlib.contextmanager
def marked_unflushed(root: Path, staged: Path, made: Made) -> Iterator[None]:
    """Wrap this around the move of the seed's files from `staged` to `root`."""
    if len(made) <= FEW:
        flush_paths(staged, made)
        yield
        return
    mark = Path(unflushed.folder(), f"{os.urandom(8).hex()}.json")
    files = {
        path: (object_id, value, stat.S_IMODE(found.st_mode), found.st_mtime_ns, found.st_ino)
        for path, (object_id, value, found, _) in made.items()
    }
    save_record(mark, root=str(root), files=files)
    with mark.open("rb") as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        try:
            yield
        finally:
            _flush_later(held)


def repair() -> None:
    """Call this before reading a tree, as a full disk may have stopped the repair at start."""
    for mark in unflushed.marks():
        with contextlib.suppress(FileNotFoundError, BlockingIOError), open(mark, "rb") as held:
            fcntl.flock(held, fcntl.LOCK_EX | fcntl.LOCK_NB)
            _repair(Path(mark), os.fstat(held.fileno()).st_mtime_ns)
            _flush_later(held)


def _repair(mark: Path, marked_at: int) -> None:
    if not ((record := load_record(mark)) and (root := Path(record["root"])).is_dir()):
        return
    disk = Disk(root)
    files = {path: _Marked(*fields) for path, fields in record["files"].items()}
    damaged = {p: file for p, file in files.items() if _is_damaged(disk, p, file, marked_at)}
    try:
        if not (root / ".git").exists():
            # The teleport had not finished, so the next one sends what is missing.
            for path in damaged:
                (root / path).unlink(missing_ok=True)
        elif damaged:
            _make_again(root, damaged, mark.with_suffix(".files"))
    except (OSError, TreeError) as error:
        raise TreeError(
            f"A power cut damaged files in {root}, such as {min(damaged)}, and they cannot be made "
            f"again: {error}. Put that right with `onggi exec`, or remove {mark} to take them "
            "as they are."
        ) from error


def _is_damaged(disk: Disk, path: str, file: _Marked, marked_at: int) -> bool:
    """Whether the file differs from what was made, although no program has written it since."""
    try:
        # The content is read before the times, so that an edit in between is not missed.
        if (disk.value(path) or "").endswith(file.value.split()[-1]):
            return False
    except PermissionError:
        return False
    if found := disk.lstat(path):
        as_made = (found.st_ino, found.st_mtime_ns) == (file.inode, file.modified_ns)
        # An empty file holds no work, and a power cut empties an edited file too.
        untouched = as_made or found.st_ctime_ns < marked_at or not found.st_size
        return stat.S_ISREG(found.st_mode) and untouched
    # The file is missing. If a program had removed it, the folder's time would have changed.
    above = next(filter(None, map(disk.lstat, parents(path))), None)
    return bool(above and stat.S_ISDIR(above.st_mode) and above.st_mtime_ns < marked_at)


def _make_again(root: Path, damaged: dict[str, _Marked], scratch: Path) -> None:
    shutil.rmtree(scratch, ignore_errors=True)
    try:
        for folder in {os.path.dirname(path) for path in damaged}:
            (scratch / folder).mkdir(parents=True, exist_ok=True)
        files = [PackedFile(0, f.object_id, p, f.mode, f.modified_ns) for p, f in damaged.items()]
        if _unpack(root, scratch, files).keys() != damaged.keys():
            raise TreeError("git cannot read them from the history")
        flush_folder(scratch)
        for path in damaged:
            (root / path).parent.mkdir(parents=True, exist_ok=True)
            (scratch / path).replace(root / path)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
    flush_paths(root, damaged)


def _unpack(root: Path, scratch: Path, files: list[PackedFile]) -> Made:
    with tempfile.TemporaryFile() as questions:
        questions.write(git.terminated(file.object_id for file in files).encode())
        questions.seek(0)
        with start_git(root, "cat-file", "--batch", "--buffer", stdin=questions) as reader:
            assert reader.stdout
            return unpack(reader.stdout, scratch, files)


def _flush_later(mark: IO[bytes]) -> None:
    # It gets its own session, since this process's group is killed when the connection ends.
    subprocess.Popen(
        [sys.executable, "-I", "-m", unflushed.__name__, mark.name],
        stdin=mark,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        cwd="/",
        start_new_session=True,
    )


if __name__ == "__main__":
    try:
        repair()
    except TreeError as error:
        sys.exit(str(error))
