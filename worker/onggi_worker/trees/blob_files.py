"""Makes staged files from what `git cat-file --batch` prints.

Each file's value is computed as it is written, to be compared with the laptop's later.
"""

import hashlib
import os
import subprocess
from collections.abc import Iterable
from pathlib import Path
from typing import IO, NamedTuple

from onggi_common.trees import git
from onggi_common.trees.files import content_value

_BLOCK_BYTES = 2**20
_NEW = os.O_WRONLY | os.O_CREAT | os.O_EXCL


class MadeFile(NamedTuple):
    object_id: str
    value: str
    status: os.stat_result
    # If the content has a carriage return, git may convert line endings and find the file changed.
    has_returns: bool


Made = dict[str, MadeFile]


class PackedFile(NamedTuple):
    offset: int
    object_id: str
    path: str
    mode: int
    modified_ns: int


def start_git(
    directory: Path, *arguments: str, stdin: IO[bytes] | int = subprocess.PIPE
) -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        [*git.COMMAND, "-C", directory, *arguments],
        stdin=stdin,
        stdout=subprocess.PIPE,
        env=git.environment(),
    )


def unpack(objects: IO[bytes], directory: Path, files: Iterable[PackedFile]) -> Made:
    made: Made = {}
    folder = os.open(directory, os.O_PATH)
    try:
        for file in files:
            header = objects.readline().split()
            if len(header) != 3:  # Git has failed.
                break
            made[file.path] = _write(objects, int(header[2]), folder, file)
            objects.read(1)  # A newline follows each object.
    finally:
        os.close(folder)
        objects.close()
    return made


def _write(objects: IO[bytes], size: int, folder: int, file: PackedFile) -> MadeFile:
    found, has_returns = hashlib.sha256(), False
    descriptor = os.open(file.path, _NEW, file.mode, dir_fd=folder)
    try:
        while block := objects.read(min(size, _BLOCK_BYTES)):
            size -= len(block)
            found.update(block)
            has_returns |= b"\r" in block
            while block:
                block = block[os.write(descriptor, block) :]
        os.utime(descriptor, ns=(file.modified_ns, file.modified_ns))
        status = os.fstat(descriptor)
    finally:
        os.close(descriptor)
    value = content_value(file.mode, found.hexdigest())
    return MadeFile(file.object_id, value, status, has_returns)
