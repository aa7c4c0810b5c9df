"""Splits a stream that arrives in pieces into lines, with a limit on their length."""

from typing import NamedTuple

MAX_LINE_BYTES = 32 * 2**20
PIECE_BYTES = 2**18
_HEAD_BYTES = 256


class Overlong(NamedTuple):
    """The start of a line that is over the limit. The rest of that line is skipped."""

    head: bytes


class Lines:
    def __init__(self, limit: int = MAX_LINE_BYTES) -> None:
        self._limit = limit
        self._held = bytearray()
        self._skipping = False

    def take(self, piece: bytes) -> list[bytes | Overlong]:
        """The lines that this piece completes, without their newlines."""
        found: list[bytes | Overlong] = []
        for number, part in enumerate(piece.split(b"\n")):
            if number:
                if not self._skipping:
                    found.append(bytes(self._held))
                self._held, self._skipping = bytearray(), False
            if not self._skipping:
                self._held += part
            if len(self._held) > self._limit:
                found.append(Overlong(bytes(self._held[:_HEAD_BYTES])))
                self._held, self._skipping = bytearray(), True
        return found
