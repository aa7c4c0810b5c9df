"""One walk of the home, which writes what the stream needs to match it. It needs no free disk.

A folder comes before its contents, and the last entry for a name wins. Programs may be running, so
a file that changes as we read it is left to the next walk. Any other read error fails the pack.
The workspace's own system is walked as if it were one of the home's folders.
"""

import contextlib
import dataclasses
import errno
import os
import re
import stat
import tarfile
import time
from collections.abc import Callable, Iterator, Set
from dataclasses import dataclass, field

from onggi_worker.snapshots import entries, file_reader, widened
from onggi_worker.snapshots.entries import CHUNK_BYTES, ArchiveError, TarEntry, shown
from onggi_worker.snapshots.folders import Folder, grafts, open_file
from onggi_worker.snapshots.sent import DOUBTFUL, Sent, SentFile, SentFolder, facts, stamp

_BLOCK_BYTES = 2**16
# File times are coarse, and a write updates them before its data, so recent files are read again.
_RECENT_NS = 2 * 10**9
_REPLACED = (errno.ELOOP, errno.ENOTDIR, errno.EINVAL, errno.ENXIO)
# We skip git's lock files. The git that holds one is not in the snapshot, so it would never go.
_GIT_LOCK = re.compile(
    rb"(^|/)\.git/((modules|worktrees)/.+/)?"
    rb"(index|HEAD|ORIG_HEAD|config|packed-refs|shallow|refs/.+)\.lock\Z"
)


@dataclass(slots=True)
class _Level:
    prefix: bytes
    folder: Folder
    sent: SentFolder
    entry: TarEntry | None = None  # The folder's entry, until this walk has written it.
    names: list[bytes] = field(default_factory=list)
    stamps: dict[bytes, int] = field(default_factory=dict)


@dataclass(slots=True)
class _Linked:
    """A file with hard links that this walk has not reached yet."""

    first: bytes
    left: int
    rewritten: bool  # This walk wrote it again, so its other names must be linked again.


class Walk:
    def __init__(
        self, home: bytes, sent: Sent, write: Callable[[bytes], object], mapped: Set[int]
    ) -> None:
        """`mapped` holds the inodes that programs write through mmap, which updates no mtime."""
        self._home, self._sent, self._output, self._mapped = home, sent, write, mapped
        self._notes = widened.notes_name(home)
        self._grafts = grafts()
        self._recent = time.time_ns() - _RECENT_NS
        self._stack: list[_Level] = []
        self._linked: dict[tuple[int, ...], _Linked] = {}
        self.written = 0
        self.unsettled = b""  # a path that changed while it was read

    def run(self) -> None:
        level, name = _Level(b"", Folder(-1, None), self._sent.home), b""
        try:
            level.folder = Folder.open(self._home, None)
            self._stack.append(level)
            self._list(level)
            while self._stack:
                if (level := self._stack[-1]).names:
                    self._visit(level, name := level.names.pop())
                else:
                    level.sent.keep(level.stamps)
                    self._stack.pop().folder.close()
        except BrokenPipeError:
            raise
        except OSError as error:
            path = shown(level.prefix + name)
            raise ArchiveError(f"cannot read {path}: {error.strerror}") from error
        finally:
            while self._stack:
                self._stack.pop().folder.close()

    def _list(self, level: _Level) -> None:
        with contextlib.suppress(FileNotFoundError):
            level.names = level.folder.names()
        if not level.prefix:
            level.names = sorted({*level.names, *self._grafts}, reverse=True)
        level.stamps = level.sent.stamps()
        for name in sorted(level.stamps.keys() - level.names):
            self._remove(level, name)

    def _visit(self, level: _Level, name: bytes) -> None:
        try:
            status = os.lstat(self._source(level, name), dir_fd=level.folder.descriptor)
            if level.stamps.get(name) != stamp(status) or status.st_ino in self._mapped:
                self._add(level, name, status)
            elif status.st_nlink > 1:
                self._keep_linked(level.prefix + name, status)
        except FileNotFoundError:
            self._remove(level, name)
        except OSError as error:
            if error.errno not in _REPLACED:
                raise
            self.unsettled = level.prefix + name

    def _source(self, level: _Level, name: bytes) -> bytes:
        return name if level.prefix else self._grafts.get(name, name)

    def _remove(self, level: _Level, name: bytes) -> None:
        if level.stamps.pop(name, None) is not None:
            level.sent.forget(name)
            self._header(TarEntry(level.prefix + name, entries.REMOVAL, 0, 0))

    def _add(self, level: _Level, name: bytes, status: os.stat_result) -> None:
        path = level.prefix + name
        if len(path) > entries.MAX_PATH_BYTES or len(self._stack) > entries.MAX_DEPTH:
            raise ArchiveError(
                f"{shown(path)} is over {entries.MAX_DEPTH} folders deep, or its path is over "
                f"{entries.MAX_PATH_BYTES} bytes; move or remove it"
            )
        is_lock = name.endswith(b".lock") and _GIT_LOCK.search(path)
        if is_lock or path == self._notes or stat.S_ISSOCK(status.st_mode):
            self._remove(level, name)
            return
        widened.note(self._home, path, status)
        entry = _entry(path, status)
        if stat.S_ISDIR(status.st_mode):
            self._enter(level, name, entry)
            return
        doubtful = status.st_ctime_ns > self._recent or status.st_ino in self._mapped
        if linked := self._earlier_name(status):
            self._link(entry, linked)
            now = None
        else:
            # A file with hard links is always written whole, and its other names are then linked to
            # it.
            before = level.sent.files.get(name) if status.st_nlink == 1 else None
            now = self._add_content(entry, status, level.folder.descriptor, before)
            self._note_first_name(path, status, rewritten=True)
        doubtful |= self.unsettled == path
        level.stamps[name] = DOUBTFUL if doubtful else stamp(status)
        level.sent.forget(name)
        if now and status.st_nlink == 1 and (doubtful or entry.size >= CHUNK_BYTES):
            level.sent.files[name] = now

    def _enter(self, level: _Level, name: bytes, entry: TarEntry) -> None:
        folder = Folder.open(self._source(level, name), level.folder.descriptor)
        sent = level.sent.folders.setdefault(name, SentFolder())
        self._stack.append(inner := _Level(entry.path + b"/", folder, sent, entry))
        level.sent.files.pop(name, None)
        level.stamps[name] = DOUBTFUL  # A folder's times say nothing of the files in it.
        entry.kind, entry.attributes = tarfile.DIRTYPE, file_reader.attributes(folder.descriptor)
        if sent.facts != (now := facts(entry)):
            sent.facts = now
            self._write_folders()
        self._list(inner)

    def _earlier_name(self, status: os.stat_result) -> _Linked | None:
        if status.st_nlink > 1 and (linked := self._linked.get(_identity(status))):
            linked.left -= 1
            return linked if linked.left else self._linked.pop(_identity(status))
        return None

    def _note_first_name(self, path: bytes, status: os.stat_result, *, rewritten: bool) -> None:
        if status.st_nlink > 1:
            self._linked[_identity(status)] = _Linked(path, status.st_nlink - 1, rewritten)

    def _keep_linked(self, path: bytes, status: os.stat_result) -> None:
        """Handles an unchanged file with hard links, one of which may be in a moved folder."""
        if not (linked := self._earlier_name(status)):
            self._note_first_name(path, status, rewritten=False)
        elif linked.rewritten:
            self._link(_entry(path, status), linked)

    def _link(self, entry: TarEntry, linked: _Linked) -> None:
        entry.kind, entry.target = tarfile.LNKTYPE, linked.first
        self._header(entry)

    def _add_content(
        self, entry: TarEntry, status: os.stat_result, parent: int, before: SentFile | None
    ) -> SentFile:
        name = entry.path.rpartition(b"/")[2]
        if stat.S_ISLNK(status.st_mode):
            entry.kind, entry.target = tarfile.SYMTYPE, os.readlink(name, dir_fd=parent)
        elif stat.S_ISFIFO(status.st_mode):
            entry.kind = tarfile.FIFOTYPE
        elif stat.S_ISREG(status.st_mode):
            descriptor = open_file(name, parent, entry.mode)
            try:
                return self._add_file(entry, descriptor, before)
            finally:
                os.close(descriptor)
        else:
            raise ArchiveError(f"{shown(entry.path)} is a device, which cannot be kept; remove it")
        return self._add_small(entry, b"", before)

    def _add_file(self, entry: TarEntry, descriptor: int, before: SentFile | None) -> SentFile:
        opened = os.fstat(descriptor)
        if not stat.S_ISREG(opened.st_mode):
            raise OSError(errno.EINVAL, "it was replaced")
        entry.attributes, entry.size = file_reader.attributes(descriptor), opened.st_size
        if file_reader.has_holes(opened):
            entry.sparse = file_reader.extents(descriptor, entry.size)
        elif entry.size < CHUNK_BYTES:
            # Read the data first, so that the header has the right size even if the file is
            # rewritten.
            return self._add_small(entry, file_reader.read(descriptor, 0, entry.size), before)
        now = SentFile(facts(entry), extents=entry.extents())
        if before and before.can_become(entry):
            self._patch(entry, descriptor, before, now)
        else:
            self._header(entry)
            for offset, data in self._chunks(entry, descriptor):
                now.blocks.extend(map(hash, _blocks(offset, data)))
                self._write(data)
            self._write(entries.padding(entry.stored_bytes()))
        return now

    def _add_small(self, entry: TarEntry, data: bytes, before: SentFile | None) -> SentFile:
        entry.size = len(data)
        if (now := SentFile(hash((facts(entry), data)))) != before:
            self._header(entry)
            self._write(data + entries.padding(entry.size))
        return now

    def _patch(self, entry: TarEntry, descriptor: int, before: SentFile, now: SentFile) -> None:
        """Sends only the blocks that differ, since a large database changes few of its blocks."""
        known, must_stamp = set(before.blocks), before.facts != now.facts
        for offset, data in self._chunks(entry, descriptor):
            blocks = {hash(each): each for each in _blocks(offset, data)}
            now.blocks.extend(blocks)
            if changed := [each for digest, each in blocks.items() if digest not in known]:
                self._write_patch(entry, changed)
                must_stamp = False
        if must_stamp:
            self._write_patch(entry, [])

    def _write_patch(self, entry: TarEntry, blocks: list[tuple[int, bytes]]) -> None:
        runs = [(offset, len(data)) for offset, data in blocks]
        self._header(patch := dataclasses.replace(entry, kind=entries.PATCH, sparse=runs))
        self._write(b"".join(data for _, data in blocks) + entries.padding(patch.stored_bytes()))

    def _chunks(self, entry: TarEntry, descriptor: int) -> Iterator[tuple[int, bytes]]:
        for start, length in entry.extents():
            for offset in range(start, start + length, CHUNK_BYTES):
                wanted = min(CHUNK_BYTES, start + length - offset)
                try:
                    data = file_reader.read(descriptor, offset, wanted)
                except OSError as error:  # The header is already written, so every error is fatal.
                    raise ArchiveError(
                        f"cannot read {shown(entry.path)}: {error.strerror}"
                    ) from error
                if len(data) < wanted:
                    self.unsettled = entry.path
                yield offset, data.ljust(wanted, b"\0")

    def _header(self, entry: TarEntry) -> None:
        self._write_folders()
        self._write_entry(entry)

    def _write_folders(self) -> None:
        """Writes the ancestors' entries. An unchanged folder is repeated only before a change."""
        if self._stack[-1].entry:
            for level in self._stack:
                if level.entry:
                    self._write_entry(level.entry)
                    level.entry = None

    def _write_entry(self, entry: TarEntry) -> None:
        self._sent.entries += 1
        if self._sent.entries > entries.MAX_ENTRIES:
            raise ArchiveError(f"the home holds over {entries.MAX_ENTRIES:,} files")
        self._write(entries.header(entry))

    def _write(self, data: bytes) -> None:
        self.written += len(data)
        self._output(data)


def _entry(path: bytes, status: os.stat_result) -> TarEntry:
    return TarEntry(path, tarfile.REGTYPE, stat.S_IMODE(status.st_mode), status.st_mtime_ns)


def _identity(status: os.stat_result) -> tuple[int, ...]:
    # Include the time and size, since a deleted file's inode number is soon reused.
    return status.st_dev, status.st_ino, status.st_mtime_ns, status.st_size


def _blocks(offset: int, data: bytes) -> Iterator[tuple[int, bytes]]:
    for start in range(0, len(data), _BLOCK_BYTES):
        yield offset + start, data[start : start + _BLOCK_BYTES]
