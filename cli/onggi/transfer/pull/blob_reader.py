"""Reads many files out of a repository through one git process, and none of them whole."""

import hashlib
import os
import tempfile
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import IO

from onggi.connection.child import Child
from onggi_common.trees import git
from onggi_common.trees.git import terminated

_BLOCK_BYTES = 2**18


def blobs(directory: Path, names: Collection[str]) -> Iterator[tuple[str, Iterator[bytes]]]:
    """Each name that stands for a blob, with its content, which is gone at the next step."""
    if not names:
        return
    command = [*git.COMMAND, "-C", str(directory), "cat-file", "--batch", "--buffer"]
    with tempfile.TemporaryFile() as wanted:
        wanted.write(os.fsencode(terminated(names)))
        wanted.seek(0)
        with Child(command, git.environment(), stdin=wanted) as reader, reader.stdout as stream:
            for name in names:
                *about, size = stream.readline().split() or [b""]
                if not size.isdigit():  # it is missing
                    continue
                blocks = _blocks(stream, int(size))
                if about[-1] == b"blob":
                    yield name, blocks
                for _ in blocks:
                    pass
                stream.readline()


def digest(blocks: Iterator[bytes]) -> str:
    found = hashlib.sha256()
    for block in blocks:
        found.update(block)
    return found.hexdigest()


def _blocks(stream: IO[bytes], left: int) -> Iterator[bytes]:
    while block := stream.read(min(left, _BLOCK_BYTES)):
        left -= len(block)
        yield block
