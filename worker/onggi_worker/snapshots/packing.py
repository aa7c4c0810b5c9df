"""Writes the home as a tar stream, each folder before what it holds. It needs no free disk.

Programs may be running. What vanishes is left out, and a file that shrinks is written again, since
in tar the last entry of a name wins. Anything else that cannot be read fails the whole pack.
"""

import contextlib
import errno
import os
import re
import stat
import tarfile
from collections.abc import Callable

from onggi_worker.snapshots import entries, widened
from onggi_worker.snapshots.entries import CHUNK_BYTES, ArchiveError, Entry, Extents, shown
from onggi_worker.snapshots.folders import Folder, open_file

_TRIES = 5
_REPLACED = (errno.ELOOP, errno.ENOTDIR, errno.EINVAL, errno.ENXIO)
# The git that holds one does not come along, and no other would ever remove it.
_GIT_LOCK = re.compile(
    rb"(^|/)\.git/((modules|worktrees)/.+/)?"
    rb"(index|HEAD|ORIG_HEAD|config|packed-refs|shallow|refs/.+)\.lock\Z"
)


class _ChangedError(Exception):
    pass


def pack(home: bytes, write: Callable[[bytes], object]) -> None:
    widened.put_back(home)
    try:
        _Packer(home, write).walk()
    finally:
        widened.put_back(home)
    write(entries.END)


class _Packer:
    def __init__(self, home: bytes, write: Callable[[bytes], object]) -> None:
        self._home, self._write, self._count = home, write, 0
        self._notes = widened.notes_name(home)
        self._stack: list[tuple[bytes, Folder, list[bytes]]] = []
        # Files with names yet to come: the first name, and how many are left.
        self._linked: dict[tuple[int, ...], tuple[bytes, int]] = {}

    def walk(self) -> None:
        path = b""
        try:
            self._enter(b"", Folder.open(self._home, None))
            while self._stack:
                prefix, folder, names = self._stack[-1]
                if names:
                    name = names.pop()
                    self._add_settled(path := prefix + name, name, folder.descriptor)
                else:
                    self._stack.pop()[1].close()
        except BrokenPipeError:
            raise
        except OSError as error:
            raise ArchiveError(f"cannot read {shown(path)}: {error.strerror}") from error
        finally:
            while self._stack:
                self._stack.pop()[1].close()

    def _enter(self, prefix: bytes, folder: Folder) -> None:
        names: list[bytes] = []
        self._stack.append((prefix, folder, names))
        with contextlib.suppress(FileNotFoundError):
            names += folder.names()

    def _add_settled(self, path: bytes, name: bytes, parent: int) -> None:
        if len(path) > entries.MAX_PATH_BYTES or len(self._stack) > entries.MAX_DEPTH:
            raise ArchiveError(
                f"{shown(path)} is over {entries.MAX_DEPTH} folders deep, or its path is over "
                f"{entries.MAX_PATH_BYTES} bytes; move or remove it"
            )
        if path == self._notes or (name.endswith(b".lock") and _GIT_LOCK.search(path)):
            return
        padded = False
        for _ in range(_TRIES):
            try:
                if self._add(path, name, parent):
                    return
                padded = True
            except _ChangedError:
                pass
            except FileNotFoundError:
                if padded:  # the zeros that made up its length were never its content
                    self._header(Entry(path, tarfile.REGTYPE, 0o600, 0))
                return
            except OSError as error:
                if error.errno not in _REPLACED:
                    raise
        raise ArchiveError(f"{shown(path)} keeps changing; stop what writes it, and try again")

    def _header(self, entry: Entry) -> None:
        self._count += 1
        if self._count > entries.MAX_ENTRIES:
            raise ArchiveError(f"the home holds over {entries.MAX_ENTRIES:,} files")
        self._write(entries.header(entry))

    def _add(self, path: bytes, name: bytes, parent: int) -> bool:
        """False if what was written must be written again."""
        status = os.lstat(name, dir_fd=parent)
        mode = stat.S_IMODE(status.st_mode)
        entry = Entry(path, tarfile.REGTYPE, mode, status.st_mtime_ns)
        # With the time and size, since a deleted file's number is soon used again.
        identity = (status.st_dev, status.st_ino, status.st_mtime_ns, status.st_size)
        if stat.S_ISSOCK(status.st_mode):
            return True
        widened.note(self._home, path, status)
        if stat.S_ISDIR(status.st_mode):
            self._enter(path + b"/", Folder.open(name, parent))
            entry.kind = tarfile.DIRTYPE
            entry.attributes = _attributes(self._stack[-1][1].descriptor)
            self._header(entry)
            return True
        if identity in self._linked:
            entry.kind, (entry.target, left) = tarfile.LNKTYPE, self._linked.pop(identity)
            if left > 1:
                self._linked[identity] = (entry.target, left - 1)
            self._header(entry)
            return True
        if not stat.S_ISREG(status.st_mode):
            self._header(_special(entry, status, name, parent))
        elif not self._add_file(entry, open_file(name, parent, mode)):
            return False
        if status.st_nlink > 1:
            self._linked[identity] = (path, status.st_nlink - 1)
        return True

    def _add_file(self, entry: Entry, descriptor: int) -> bool:
        try:
            opened = os.fstat(descriptor)
            if not stat.S_ISREG(opened.st_mode):
                raise _ChangedError
            entry.attributes = _attributes(descriptor)
            if opened.st_size < CHUNK_BYTES and not _has_holes(opened):
                # Read first, so that the header tells the truth about a file that is rewritten.
                data = _read(descriptor, 0, opened.st_size)
                entry.size = len(data)
                self._header(entry)
                self._write(data + entries.padding(entry.size))
                return True
            entry.size = opened.st_size
            entry.sparse = _extents(descriptor, entry.size) if _has_holes(opened) else None
            self._header(entry)
            return self._copy(entry, descriptor)
        finally:
            os.close(descriptor)

    def _copy(self, entry: Entry, descriptor: int) -> bool:
        whole = True
        for start, length in entry.extents():
            for offset in range(start, start + length, CHUNK_BYTES):
                wanted = min(CHUNK_BYTES, start + length - offset)
                try:
                    data = _read(descriptor, offset, wanted)
                except OSError as error:  # whichever it is, the entry cannot be begun again
                    raise ArchiveError(
                        f"cannot read {shown(entry.path)}: {error.strerror}"
                    ) from error
                whole &= len(data) == wanted
                self._write(data.ljust(wanted, b"\0"))
        self._write(entries.padding(entry.stored_bytes()))
        return whole


def _special(entry: Entry, status: os.stat_result, name: bytes, parent: int) -> Entry:
    if stat.S_ISLNK(status.st_mode):
        entry.kind, entry.target = tarfile.SYMTYPE, os.readlink(name, dir_fd=parent)
    elif stat.S_ISFIFO(status.st_mode):
        entry.kind = tarfile.FIFOTYPE
    else:
        raise ArchiveError(f"{shown(entry.path)} is a device, which cannot be kept; remove it")
    return entry


def _attributes(descriptor: int) -> dict[bytes, bytes]:
    """The user's own. The other kinds name the ids and labels of one machine."""
    found = {}
    try:
        names = os.listxattr(descriptor)
    except OSError as error:
        if error.errno != errno.ENOTSUP:
            raise
        names = []
    for name in sorted(each for each in names if each.startswith("user.")):
        try:
            found[os.fsencode(name).removeprefix(b"user.")] = _attribute(descriptor, name)
        except OSError as error:
            if error.errno != errno.ENODATA:  # removed meanwhile
                raise
    return found


def _attribute(descriptor: int, name: str) -> bytes:
    try:
        return os.getxattr(descriptor, name)
    except PermissionError:
        mode = stat.S_IMODE(os.fstat(descriptor).st_mode)
    try:
        os.fchmod(descriptor, mode | stat.S_IRUSR)
        return os.getxattr(descriptor, name)
    finally:
        os.fchmod(descriptor, mode)


def _read(descriptor: int, offset: int, count: int) -> bytes:
    data = b""
    while len(data) < count and (
        more := os.pread(descriptor, count - len(data), offset + len(data))
    ):
        data += more
    return data


def _has_holes(status: os.stat_result) -> bool:
    return status.st_blocks * 512 < status.st_size


def _extents(descriptor: int, size: int) -> Extents:
    runs: Extents = []
    end = 0
    try:
        while (start := os.lseek(descriptor, end, os.SEEK_DATA)) < size:
            last = len(runs) == entries.MAX_EXTENTS - 1  # which takes the rest, holes and all
            end = size if last else min(size, os.lseek(descriptor, start, os.SEEK_HOLE))
            runs.append((start, end - start))
    except OSError as error:
        if error.errno != errno.ENXIO:  # no more data
            raise
    return runs
