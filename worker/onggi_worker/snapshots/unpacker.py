"""Replaces the home with the content of a tar stream, which is untrusted.

We never give the kernel a path, only one name in a folder that we created and hold open. So no link
is followed, and nothing outside the home is written. Unpacking starts by emptying the home, which
makes it safe to repeat.
"""

import contextlib
import errno
import os
import stat
import tarfile
from collections.abc import Iterator
from typing import IO

from onggi_common.home.flush import flush_file_system
from onggi_worker.snapshots import entries, file_reader, folders
from onggi_worker.snapshots.entries import CHUNK_BYTES, ArchiveError, TarEntry, read_exactly, shown
from onggi_worker.snapshots.folders import Folder

_NEW_FILE = os.O_WRONLY | os.O_CREAT | os.O_EXCL | os.O_NOFOLLOW
_OTHER_KINDS = (tarfile.REGTYPE, tarfile.SYMTYPE, tarfile.FIFOTYPE, entries.REMOVAL, entries.PATCH)


def unpack(home: bytes, source: IO[bytes]) -> None:
    listed = _in_order(source)
    # Read an entry first, so that input that is no archive removes nothing.
    entry = next(listed, None)
    path = b""
    try:
        with contextlib.closing(Folder.open(home, None, folders.WRITE)) as root:
            folders.empty(root)
            unpacker = _Unpacker(root.descriptor, source)
            while entry:
                path = entry.path
                unpacker.add(entry)
                entry = next(listed, None)
            unpacker.leave_until(0)
            # Flush first, since the snapshot may be deleted as soon as we report success.
            flush_file_system(root.descriptor)
    except OSError as error:
        raise ArchiveError(f"cannot restore {shown(path)}: {error.strerror}") from error
    except (ValueError, OverflowError) as error:
        raise ArchiveError(f"cannot restore {shown(path)}: {error}") from error


def check(source: IO[bytes]) -> None:
    """Reads the archive as `unpack` does, but writes nothing."""
    for entry in _in_order(source):
        left = (stored := entry.stored_bytes()) + len(entries.padding(stored))
        while left:
            left -= len(read_exactly(source, min(left, CHUNK_BYTES)))


def _in_order(source: IO[bytes]) -> Iterator[TarEntry]:
    """Yields the entries, checking that each has a known kind and follows its own folder."""
    around: list[bytes] = []
    count = 0
    while entry := entries.read_entry(source):
        if (count := count + 1) > entries.MAX_ENTRIES:
            raise ArchiveError(f"the archive holds over {entries.MAX_ENTRIES:,} files")
        *above, name = _names(entry.path)
        del around[len(above) :]
        if around != above:
            raise ArchiveError(f"the archive has {shown(entry.path)} outside a folder of its own")
        if entry.kind == tarfile.DIRTYPE:
            around.append(name)
        elif entry.kind == tarfile.LNKTYPE:
            _names(entry.target)
        elif entry.kind not in _OTHER_KINDS:
            raise ArchiveError(f"{shown(entry.path)} is of a kind that no snapshot holds")
        yield entry


def _names(path: bytes) -> list[bytes]:
    names = path.split(b"/")
    if not {b"", b".", b".."}.isdisjoint(names):
        raise ArchiveError(f"the archive names {shown(path)}, which is no plain path in the home")
    if len(names) > entries.MAX_DEPTH or len(path) > entries.MAX_PATH_BYTES:
        raise ArchiveError(f"the archive names {shown(path)}, which is too deep")
    return names


class _Unpacker:
    def __init__(self, root: int, source: IO[bytes]) -> None:
        self._root, self._source = root, source
        # The ancestors of the current entry. Each gets its mode and time when we leave it.
        self._open: list[tuple[int, TarEntry]] = []

    def leave_until(self, depth: int) -> None:
        while len(self._open) > depth:
            descriptor, entry = self._open.pop()
            _stamp(descriptor, entry)
            os.close(descriptor)

    def add(self, entry: TarEntry) -> None:
        *above, name = _names(entry.path)
        self.leave_until(len(above))
        parent = self._open[-1][0] if self._open else self._root
        amends = _make_way(entry, name, parent)
        match entry.kind:
            case tarfile.DIRTYPE:
                if not amends:
                    os.mkdir(name, 0o700, dir_fd=parent)
                self._open.append((Folder.open(name, parent).descriptor, entry))
                if amends:
                    _drop_attributes(self._open[-1][0])
            case entries.PATCH if not amends:
                raise ArchiveError(f"the archive patches {shown(entry.path)}, which is no file")
            case tarfile.REGTYPE | entries.PATCH:
                self._add_file(entry, name, parent)
            case tarfile.LNKTYPE:
                self._add_link(entry, name, parent)
            case tarfile.SYMTYPE:
                os.symlink(entry.target, name, dir_fd=parent)
                os.utime(name, ns=(entry.mtime_ns,) * 2, dir_fd=parent, follow_symlinks=False)
            case tarfile.FIFOTYPE:
                os.mkfifo(name, dir_fd=parent)
                os.chmod(name, entry.mode, dir_fd=parent)
                os.utime(name, ns=(entry.mtime_ns,) * 2, dir_fd=parent)

    def _add_file(self, entry: TarEntry, name: bytes, parent: int) -> None:
        if (stored := entry.stored_bytes()) > CHUNK_BYTES:
            disk = os.fstatvfs(parent)
            if stored > disk.f_bavail * disk.f_frsize:
                raise ArchiveError(f"cannot restore {shown(entry.path)}: the disk is too small")
        flags = os.O_WRONLY | os.O_NOFOLLOW if entry.kind == entries.PATCH else _NEW_FILE
        with open(os.open(name, flags, 0o600, dir_fd=parent), "wb") as file:
            if entry.kind == entries.PATCH:
                _drop_attributes(file.fileno())
            for offset, length in entry.extents():
                file.seek(offset)
                for done in range(0, length, CHUNK_BYTES):
                    file.write(read_exactly(self._source, min(CHUNK_BYTES, length - done)))
            if entry.sparse is not None:
                file.truncate(entry.size)
            file.flush()
            _stamp(file.fileno(), entry)
        read_exactly(self._source, len(entries.padding(stored)))

    def _add_link(self, entry: TarEntry, name: bytes, parent: int) -> None:
        *above, first = _names(entry.target)
        with contextlib.ExitStack() as opened:
            folder = self._root
            for each in above:
                inner = Folder.open(each, folder)
                opened.callback(inner.close)
                folder = inner.descriptor
            os.link(first, name, src_dir_fd=folder, dst_dir_fd=parent, follow_symlinks=False)


def _make_way(entry: TarEntry, name: bytes, parent: int) -> bool:
    """Removes whatever has this name, unless the entry amends it.

    In that case it makes it writable, and returns True.
    """
    try:
        mode = os.lstat(name, dir_fd=parent).st_mode
    except FileNotFoundError:
        return False
    if (entry.kind, stat.S_IFMT(mode)) in (
        (tarfile.DIRTYPE, stat.S_IFDIR),
        (entries.PATCH, stat.S_IFREG),
    ):
        os.chmod(name, 0o700, dir_fd=parent)
        return True
    folders.remove(name, parent)
    return False


def _drop_attributes(descriptor: int) -> None:
    for name in file_reader.attributes(descriptor):
        os.removexattr(descriptor, b"user." + name)


def _stamp(descriptor: int, entry: TarEntry) -> None:
    for name, value in entry.attributes.items():
        try:
            os.setxattr(descriptor, b"user." + name, value)
        except OSError as error:
            if error.errno != errno.ENOTSUP:  # A disk without attributes must still get the files.
                raise
    os.fchmod(descriptor, entry.mode)
    os.utime(descriptor, ns=(entry.mtime_ns, entry.mtime_ns))
