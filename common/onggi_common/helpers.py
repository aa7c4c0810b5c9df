"""The protocol between the CLI and the helper programs that it runs in a sandbox over SSH.

The CLI runs `python -m MODULE --protocol=N ARGUMENTS...`, and the two talk on the helper's standard
streams. Everything is sent as blocks, each preceded by its length. A message is a block that holds
a JSON object, and a stream of bytes is a run of blocks that ends with an empty one.

A helper's first message is the greeting, `{protocol: VERSION}`. The CLI sends its first request
without waiting for that, so the greeting costs no round trip. A helper of another version greets
and exits without reading anything. A helper reports a failure as `{error}`, with `busy` set if a
later attempt may work and `errno` set if the system gave one.

`serve` is the helper's end, and `onggi.connection.helper` is the CLI's.
"""

import contextlib
import json
import signal
import struct
import sys
from collections.abc import Callable, Iterator
from typing import IO, Any

# A sandbox keeps the version that started it. Raise this when any helper's messages change.
VERSION = 1
VERSION_OPTION = "--protocol="
BLOCK_BYTES = 2**18

_LENGTH = struct.Struct("!Q")

Message = dict[str, Any]
Errors = tuple[type[Exception], ...]


class BadBlockError(Exception):
    """A block is too long, or it should hold a message and does not."""


class BusyError(Exception):
    """Another helper holds what this one needs."""


class Wire:
    """One end of a connection. It refuses to read a block of more than `limit` bytes."""

    def __init__(self, reader: IO[bytes], writer: IO[bytes], limit: int) -> None:
        self._reader = reader
        self._writer = writer
        self.limit = limit

    def write_block(self, block: bytes) -> None:
        """An empty block marks the end of a stream of blocks."""
        self._writer.write(_LENGTH.pack(len(block)))
        self._writer.write(block)
        self._writer.flush()

    def write_stream(self, file: IO[bytes]) -> None:
        while block := file.read(BLOCK_BYTES):
            self.write_block(block)
        self.write_block(b"")

    def write(self, **message: object) -> int:
        self.write_block(block := _encoded(message))
        return len(block)

    def write_compressed(self, **message: object) -> int:
        """Writes a message for `read_compressed`, and gives its size before compression."""
        import zstandard

        self.write_block(zstandard.compress(block := _encoded(message), 1))
        return len(block)

    def read_compressed(self) -> Message:
        """Also reads a plain message. The CLI must not call this, as the size has no bound."""
        block = self.read_block()
        if not block.startswith(b"{"):
            import zstandard

            block = zstandard.decompress(block)
        return _decoded(block)

    def read_blocks(self) -> Iterator[bytes]:
        return iter(self.read_block, b"")

    def read(self) -> Message:
        return _decoded(self.read_block())

    def read_block(self) -> bytes:
        (length,) = _LENGTH.unpack(self._read_exactly(_LENGTH.size))
        if length > self.limit:
            raise BadBlockError
        return self._read_exactly(length)

    def _read_exactly(self, count: int) -> bytes:
        data = self._reader.read(count)
        if len(data) < count:
            raise EOFError
        return data


def _encoded(message: dict[str, object]) -> bytes:
    return json.dumps(message, separators=(",", ":")).encode()


def _decoded(block: bytes) -> Message:
    try:
        message = json.loads(block)
    except (ValueError, RecursionError):
        message = None
    if not isinstance(message, dict):
        raise BadBlockError
    return message


def serve(converse: Callable[..., None], errors: Errors = ()) -> None:
    """Runs a helper: greets the CLI, then calls `converse` with the wire and the arguments.

    An OSError or one of `errors` is reported to the CLI, and ends the helper.
    """
    option, *arguments = sys.argv[1:] or [""]
    if not option.startswith(VERSION_OPTION):
        # A CLI from before the greeting would misread one, but it shows what is on stderr.
        sys.exit("This workspace runs a newer Onggi. Upgrade Onggi on your machine.")
    # The SSH server sends SIGHUP after a lost link, which must not cut a write or a clean-up short.
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    wire = Wire(sys.stdin.buffer, sys.stdout.buffer, limit=sys.maxsize)
    with contextlib.suppress(EOFError, KeyboardInterrupt):
        wire.write(protocol=VERSION)
        if option != f"{VERSION_OPTION}{VERSION}":
            sys.exit(1)
        reported: Errors = (BusyError, OSError, *errors)
        try:
            converse(wire, *arguments)
        except reported as error:
            _report(wire, error)
            sys.exit(1)


def answer_calls(wire: Wire, answer: Callable[[Message], Message], errors: Errors = ()) -> None:
    """Answers one request after another. A request that fails does not end the helper."""
    reported: Errors = (OSError, *errors)
    while True:
        request = wire.read()
        try:
            reply = answer(request)
        except reported as error:
            _report(wire, error)
        else:
            wire.write(**reply)


def _report(wire: Wire, error: Exception) -> None:
    number = error.errno if isinstance(error, OSError) else None
    wire.write(error=str(error), busy=isinstance(error, BusyError), errno=number)
