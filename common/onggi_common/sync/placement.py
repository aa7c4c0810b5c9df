"""Moves staged files into place, each by one rename, and backs up whatever they replace.

Everything has been flushed to the disk by the time that the sync ends.
"""

import contextlib
import filecmp
import os
import secrets
import shutil
import stat
import tempfile
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from onggi_common.home.flush import flush_folder, flush_paths, writing_ahead
from onggi_common.sync.listing import Entry, Kind
from onggi_common.sync.names import parent
from onggi_common.trees.files import Disk

# This link to the target lies beside a staging folder, so that rsync's options need not hold the
# target's name.
BASIS = "basis"
_ABANDONED_SECONDS = 7 * 24 * 3600


class Write(NamedTuple):
    path: str
    # The path at the source, and so in the staging folder.
    origin: str
    entry: Entry


@dataclass
class Placed:
    # The folder of this sync's backups, if it made any.
    backup: str | None = None
    # By path, the reason why it could not be written or removed.
    failed: dict[str, str] = field(default_factory=dict)


def store(state: Path) -> Path:
    return state / "sync" / "v1"


@contextlib.contextmanager
def staging_folder(state: Path, root: str, files: Iterable[str]) -> Iterator[str]:
    folders = store(state) / "staging"
    folders.mkdir(parents=True, exist_ok=True)
    # A killed sync left these. Its source still has all the files.
    for leftover in folders.iterdir():
        with contextlib.suppress(FileNotFoundError):
            if time.time() - leftover.stat().st_mtime > _ABANDONED_SECONDS:
                shutil.rmtree(leftover, ignore_errors=True)
    with tempfile.TemporaryDirectory(dir=folders) as temporary:
        os.symlink(os.path.abspath(root), os.path.join(temporary, BASIS))
        staging = os.path.join(temporary, "files")
        # The folders are made here, since rsync would copy the mode of a read-only folder.
        for folder in set(map(parent, files)):
            os.makedirs(os.path.join(staging, folder), exist_ok=True)
        with writing_ahead(staging):
            yield staging


def place(
    root: str, staging: str, removals: Sequence[str], writes: Sequence[Write], state: Path
) -> Placed:
    """`removals` must list a folder after its contents, and `writes` before them."""
    os.makedirs(root, exist_ok=True)
    flush_folder(Path(staging))
    placer = _Placer(root, staging, store(state) / "backups")
    disk = Disk(Path(root))
    for path in removals:
        with placer.attempt(path):
            placer.remove(path, disk.lstat(path))
    disk = Disk(Path(root))
    for write in writes:
        with placer.attempt(write.path):
            if not disk.is_directory(parent(write.path)):
                raise OSError("a link or a file is in the way")
            placer.write(write, disk.lstat(write.path))
    if backup := placer.placed.backup:
        flush_folder(Path(backup))
    flush_paths(Path(root), [*removals, *(write.path for write in writes)])
    return placer.placed


class _Placer:
    def __init__(self, root: str, staging: str, backups: Path) -> None:
        self.placed = Placed()
        self._root = root
        self._staging = staging
        self._staged = Disk(Path(staging))
        self._backups = backups

    @contextlib.contextmanager
    def attempt(self, path: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self.placed.failed[path] = error.strerror or str(error)

    def remove(self, path: str, old: os.stat_result | None) -> None:
        if old and stat.S_ISDIR(old.st_mode):
            os.rmdir(os.path.join(self._root, path))
        elif old:
            self._keep(path)
            os.unlink(os.path.join(self._root, path))

    def write(self, write: Write, old: os.stat_result | None) -> None:
        destination = os.path.join(self._root, write.path)
        if write.entry.kind == Kind.FOLDER:
            os.mkdir(destination, write.entry.mode & 0o755 | 0o700)
            return
        # The file is first moved beside its destination, since the staging folder may be on another
        # disk.
        new = os.path.join(os.path.dirname(destination), f".onggi-{secrets.token_hex(8)}.tmp")
        replaces_file = old is not None and stat.S_ISREG(old.st_mode)
        try:
            if write.entry.kind == Kind.LINK:
                os.symlink(write.entry.link, new)
                same = False
            else:
                self._unstage(write, new, old.st_mode if old and replaces_file else None)
                same = replaces_file and filecmp.cmp(new, destination, shallow=False)
            if old and not same:
                self._keep(write.path)
            os.replace(new, destination)
        except BaseException:
            Path(new).unlink(missing_ok=True)
            raise

    def _unstage(self, write: Write, new: str, old_mode: int | None) -> None:
        found = self._staged.lstat(write.origin)
        if found is None or not stat.S_ISREG(found.st_mode):
            raise OSError("it did not arrive as a file")
        mode = write.entry.mode & 0o755 | 0o400
        if old_mode is not None:  # A private file stays private.
            executable = (old_mode & 0o444) >> 2 if mode & 0o100 else 0
            mode = old_mode & 0o666 | executable
        staged = os.path.join(self._staging, write.origin)
        os.chmod(staged, mode)
        os.utime(staged, ns=(time.time_ns(), write.entry.modified_ns))
        shutil.move(staged, new)

    def _keep(self, path: str) -> None:
        if self.placed.backup is None:
            self._backups.mkdir(parents=True, exist_ok=True)
            prefix = time.strftime("%Y-%m-%d-%H%M%S-")
            self.placed.backup = tempfile.mkdtemp(prefix=prefix, dir=self._backups)
        original, copy = os.path.join(self._root, path), os.path.join(self.placed.backup, path)
        os.makedirs(os.path.dirname(copy), exist_ok=True)
        try:
            os.link(original, copy, follow_symlinks=False)
        except OSError:  # The backup folder is on another disk.
            shutil.copy2(original, copy, follow_symlinks=False)
