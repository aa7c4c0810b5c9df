"""Makes staged files from what `git cat-file --batch` prints.

A file counts only if it has the laptop's digest. Line endings or a filter may mean that it has
not, and then it is left to rsync.
"""

import hashlib
import os
import stat
from collections.abc import Iterable
from pathlib import Path
from typing import IO, NamedTuple

_BLOCK_BYTES = 2**20
_NEW = os.O_WRONLY | os.O_CREAT | os.O_EXCL

# Each file that was made, with its status if git is sure to find it the same as its object.
Made = dict[str, os.stat_result | None]


class PackedFile(NamedTuple):
    offset: int
    object_id: str
    path: str
    value: str
    mode: int
    modified_ns: int


def unpack(objects: IO[bytes], directory: Path, files: Iterable[PackedFile]) -> Made:
    made: Made = {}
    folder = os.open(directory, os.O_PATH)
    try:
        for file in files:
            header = objects.readline().split()
            if len(header) != 3:  # git has given up
                break
            _write(objects, int(header[2]), folder, file, made)
            objects.read(1)  # a newline follows each object
    finally:
        os.close(folder)
        objects.close()
    return made


def _write(objects: IO[bytes], size: int, folder: int, file: PackedFile, made: Made) -> None:
    try:
        descriptor = os.open(file.path, _NEW, file.mode, dir_fd=folder)
    except FileExistsError:
        # An interrupted teleport left it. It may be a hard link, so it is not written through.
        os.unlink(file.path, dir_fd=folder)
        descriptor = os.open(file.path, _NEW, file.mode, dir_fd=folder)
    found, has_returns = hashlib.sha256(), False
    try:
        while block := objects.read(min(size, _BLOCK_BYTES)):
            size -= len(block)
            found.update(block)
            has_returns |= b"\r" in block
            while block:
                block = block[os.write(descriptor, block) :]
        kind = "executable" if file.mode & stat.S_IXUSR else "file"
        if f"{kind} {found.hexdigest()}" != file.value:
            os.unlink(file.path, dir_fd=folder)
            return
        os.utime(descriptor, ns=(file.modified_ns, file.modified_ns))
        # Git may convert line endings before it compares.
        made[file.path] = None if has_returns else os.fstat(descriptor)
    finally:
        os.close(descriptor)
