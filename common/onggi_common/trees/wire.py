"""The conversation of a teleport, on the standard streams of one SSH command.

    sandbox: {exchange, empty, encloses}       the id of the state last exchanged, if any
    laptop:  {seed}, blocks, blocks            if `empty`: the history, as an index and its pack
    laptop:  {source, since, changes,          its state, as changes since that one (or since none);
              synced, pulled, kept, new}       what a sync or pull made agree, and files to leave be
    sandbox: {need, have} or {conflicts}       names by section, and commits by repository
    laptop:  {file, mode, modified}, block     if it `encloses`: for each of a few small files
    laptop:  {pack: PREFIX}, blocks            for each repository; rsync runs meanwhile
    laptop:  {exchange, unsteady, filtered}    all is sent; put it in place
    sandbox: {status} or {conflicts}

A seed and the message after it are compressed. The sandbox may answer {error, busy} or
{refusal} at any point.
"""

import hashlib
import json
import struct
from collections.abc import Iterator
from typing import IO, Any

from onggi_common.trees.git import TreeError

_LENGTH = struct.Struct("!Q")


class BusyError(TreeError):
    """Another transfer has the sandbox's directory."""


def exchange_name(remote_directory: str) -> str:
    """Names a destination's record at both ends, in letters that are safe on rsync's command."""
    return hashlib.sha256(remote_directory.encode(errors="surrogateescape")).hexdigest()[:16]


def sandbox_store(remote_directory: str) -> str:
    """Where the sandbox keeps the record and what is arriving, relative to its home."""
    return f".local/state/onggi/trees/{exchange_name(remote_directory)}"


class Wire:
    def __init__(self, reader: IO[bytes], writer: IO[bytes], limit: int) -> None:
        self._reader = reader
        self._writer = writer
        self.limit = limit

    def write_block(self, block: bytes) -> None:
        """An empty block ends a run of them."""
        self._writer.write(_LENGTH.pack(len(block)))
        self._writer.write(block)
        self._writer.flush()

    def write(self, **message: object) -> int:
        self.write_block(block := _encoded(message))
        return len(block)

    def write_compressed(self, **message: object) -> int:
        """For `read_compressed`. Gives the size before compression."""
        import zstandard

        self.write_block(zstandard.compress(block := _encoded(message), 1))
        return len(block)

    def read_compressed(self) -> dict[str, Any]:
        """As `read`, but it may be compressed. Only for the sandbox, as nothing bounds its size."""
        block = self.read_block()
        if not block.startswith(b"{"):
            import zstandard

            block = zstandard.decompress(block)
        return _decoded(block)

    def read_blocks(self) -> Iterator[bytes]:
        return iter(self.read_block, b"")

    def read(self) -> dict[str, Any]:
        return _decoded(self.read_block())

    def read_block(self) -> bytes:
        (length,) = _LENGTH.unpack(self._read_exactly(_LENGTH.size))
        if length > self.limit:
            raise nonsense()
        return self._read_exactly(length)

    def _read_exactly(self, count: int) -> bytes:
        data = self._reader.read(count)
        if len(data) < count:
            raise EOFError
        return data


def _encoded(message: dict[str, object]) -> bytes:
    return json.dumps(message, separators=(",", ":")).encode()


def _decoded(block: bytes) -> dict[str, Any]:
    try:
        message = json.loads(block)
    except (ValueError, RecursionError):
        message = None
    if not isinstance(message, dict):
        raise nonsense()
    return message


def nonsense() -> TreeError:
    return TreeError(
        "The workspace's answer makes no sense. If a shell start-up file there prints something, "
        "silence it; otherwise teleport to a new workspace."
    )
