"""Makes staged files from the history that has just arrived, so that their content crosses once.

A file counts only if it has the laptop's digest. Line endings, a filter or a partial clone may
mean that it has not, and then it is left to rsync.
"""

import hashlib
import os
import subprocess
import tempfile
from typing import IO

from onggi_common.trees import git
from onggi_common.trees.state import FILES, State
from onggi_worker.trees.staging import Staging

_BLOCK_BYTES = 2**20


def unpack(staging: Staging, wanted: State, files: dict[str, list[int]]) -> list[str]:
    """`files` gives each path's mode and time. Returns the paths that could not be made."""
    directory = staging.new_repositories[""].directory
    # What an interrupted teleport left may be a hard link, which must not be written through.
    paths = [path for path in files if not os.path.lexists(f"{staging.files}/{path}")]
    left = files.keys() - paths
    with tempfile.TemporaryFile(dir=directory) as object_ids:
        object_ids.writelines(f"{wanted['index:'][p].split(' ')[2]}\n".encode() for p in paths)
        object_ids.seek(0)
        with subprocess.Popen(
            [*git.COMMAND, "-C", directory, "cat-file", "--batch", "--buffer"],
            stdin=object_ids,
            stdout=subprocess.PIPE,
            env=git.environment(),
        ) as reader:
            assert reader.stdout
            for path in paths:
                digest = wanted[FILES][path].partition(" ")[2]
                if not _write_next(reader.stdout, f"{staging.files}/{path}", digest, *files[path]):
                    left.add(path)
    return sorted(left)


def _write_next(objects: IO[bytes], target: str, digest: str, mode: int, modified_ns: int) -> bool:
    header = objects.readline().split()
    if len(header) != 3:  # `ID missing`, or git has given up
        return False
    size, found = int(header[2]), hashlib.sha256()
    with open(os.open(target, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
        while block := objects.read(min(size, _BLOCK_BYTES)):
            size -= len(block)
            found.update(block)
            file.write(block)
    objects.read(1)  # a newline follows each object
    if found.hexdigest() != digest:
        os.unlink(target)
        return False
    os.utime(target, ns=(modified_ns, modified_ns))
    return True
