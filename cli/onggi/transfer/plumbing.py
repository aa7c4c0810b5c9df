"""Runs git's plumbing and reads blobs, in such a way that no hook, filter or merge driver runs."""

import hashlib
import os
import subprocess
import tempfile
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import IO

from onggi.connection.child import Child
from onggi_common.trees import git
from onggi_common.trees.git import terminated

NO_CONFIG = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1", "GIT_CONFIG_COUNT": "0"}
# A larger file is not merged by lines, so its earlier content need not be kept.
LARGEST_MERGED = 8 << 20
BLOCK_BYTES = 2**18


def run(
    directory: Path,
    *arguments: str,
    stdin: IO[bytes] | None = None,
    env: Mapping[str, str] | None = None,
) -> subprocess.CompletedProcess[bytes]:
    return subprocess.run(
        [*git.COMMAND, "-C", directory, *arguments],
        stdin=stdin or subprocess.DEVNULL,
        capture_output=True,
        env={**git.environment(), **(env or {})},
    )


def blob(directory: Path, object_id: str) -> bytes | None:
    done = run(directory, "cat-file", "blob", object_id)
    return None if done.returncode else done.stdout


class Blobs:
    """Reads a repository's blobs on demand, through one git process that starts lazily."""

    def __init__(self, directory: Path, env: Mapping[str, str]) -> None:
        self._command = [*git.COMMAND, "-C", str(directory), "cat-file", "--batch"]
        self._env = {**git.environment(), **env}
        self._process: subprocess.Popen[bytes] | None = None
        self._unread = 0

    def open(self, object_id: str) -> int | None:
        """Selects the blob that `blocks` reads. Gives its size, or None if it is missing."""
        if self._unread:
            self.close()
        if not self._process:
            pipe = subprocess.PIPE
            self._process = subprocess.Popen(self._command, stdin=pipe, stdout=pipe, env=self._env)
        assert self._process.stdin
        assert self._process.stdout
        self._process.stdin.write(f"{object_id}\n".encode())
        self._process.stdin.flush()
        size = self._process.stdout.readline().split()[2:]
        # A newline follows the content.
        self._unread = int(size[0]) + 1 if size else 0
        return self._unread - 1 if size else None

    def blocks(self) -> Iterator[bytes]:
        assert self._process
        assert self._process.stdout
        while block := self._process.stdout.read(min(self._unread, BLOCK_BYTES)):
            self._unread -= len(block)
            yield block if self._unread else block[:-1]

    def read(self, object_id: str) -> bytes | None:
        """Gives None if the blob is missing, or too large to merge."""
        size = self.open(object_id)
        return None if size is None or size > LARGEST_MERGED else b"".join(self.blocks())

    def close(self) -> None:
        if self._process:
            with self._process:
                self._process.kill()
        self._process, self._unread = None, 0


def is_text(content: bytes) -> bool:
    return len(content) <= LARGEST_MERGED and b"\0" not in content


def read_blobs(directory: Path, names: Collection[str]) -> Iterator[tuple[str, Iterator[bytes]]]:
    """Streams the blob of each name that has one. Read its blocks before taking the next blob."""
    if not names:
        return
    command = [*git.COMMAND, "-C", str(directory), "cat-file", "--batch", "--buffer"]
    with tempfile.TemporaryFile() as wanted:
        wanted.write(os.fsencode(terminated(names)))
        wanted.seek(0)
        with Child(command, git.environment(), stdin=wanted) as reader, reader.stdout as stream:
            for name in names:
                *about, size = stream.readline().split() or [b""]
                if not size.isdigit():  # The object is missing.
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
    while block := stream.read(min(left, BLOCK_BYTES)):
        left -= len(block)
        yield block
