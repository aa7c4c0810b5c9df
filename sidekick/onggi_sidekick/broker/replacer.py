"""Replaces literal strings in a stream of bytes, and in the frames of a WebSocket."""

import struct
from collections.abc import Iterator, Mapping

Replacements = Mapping[bytes, bytes]

# A replacement changes a length that is sent ahead of the data. So a body or a frame of up to this
# size is read whole before it is sent on.
MAX_WHOLE_BYTES = 2**18
_BINARY, _CONTROL, _LONGEST_CONTROL = 2, 8, 125


class ForbiddenBytesError(Exception):
    """Data that must not be changed, such as a download, contains a secret."""


def mask(data: bytes, replacements: Replacements, *, exact: bool = False) -> bytes:
    masker = Masker(replacements, exact=exact)
    return masker.feed(data) + masker.flush()


class Masker:
    """Replaces secrets in a stream. It holds back only trailing bytes that may start a secret.

    With `exact`, it raises ForbiddenBytesError instead of replacing anything. With `in_place`, each
    replacement is as long as its secret, and the stream keeps its length even where they overlap.
    """

    def __init__(
        self, replacements: Replacements, *, exact: bool = False, in_place: bool = False
    ) -> None:
        self._replacements, self._exact, self._in_place = replacements, exact, in_place
        self._held = b""
        self._replaced = 0  # This many of the held bytes were already replaced.

    def feed(self, data: bytes) -> bytes:
        text = self._held + data
        starts = (_unfinished_from(text, secret) for secret in self._replacements)
        return self._release(text, min(starts, default=len(text)))

    def flush(self) -> bytes:
        return self._release(self._held, len(self._held))

    def _release(self, text: bytes, ready: int) -> bytes:
        parts, position = [], self._replaced
        for start, secret in sorted(self._matches(text), key=lambda m: (m[0], -len(m[1]))):
            if self._exact:
                raise ForbiddenBytesError
            # A match that overlaps the previous one is replaced too, or its tail would leak.
            if start < ready and start + len(secret) > position:
                overlap = max(position - start, 0) if self._in_place else 0
                parts += [text[position:start], self._replacements[secret][overlap:]]
                position = start + len(secret)
        self._held, self._replaced = text[ready:], max(position - ready, 0)
        return b"".join([*parts, text[position:ready]])

    def _matches(self, text: bytes) -> Iterator[tuple[int, bytes]]:
        for secret in self._replacements:
            start = -1
            while (start := text.find(secret, start + 1)) >= 0:
                yield start, secret


def _unfinished_from(text: bytes, secret: bytes) -> int:
    start = text.find(secret[:1], max(len(text) - len(secret) + 1, 0))
    while start >= 0 and not secret.startswith(text[start:]):
        start = text.find(secret[:1], start + 1)
    return start if start >= 0 else len(text)


class FrameMasker:
    """Masks the frames that a WebSocket server sends. It never holds back the end of a frame.

    A binary message or a large frame counts as a download, and is only checked against `forbidden`.
    """

    def __init__(self, replacements: Replacements, forbidden: Replacements) -> None:
        self._replacements, self._forbidden = replacements, forbidden
        self._large = Masker(forbidden, exact=True)
        self._left = 0  # The bytes of a large frame that have yet to arrive.
        self._buffer = bytearray()
        self._binary = False

    def feed(self, data: bytes) -> bytes:
        self._buffer += data
        parts = []
        while self._buffer and (part := self._next_part()) is not None:
            parts.append(part)
        return b"".join(parts)

    def _next_part(self) -> bytes | None:
        if self._left:
            part = self._take(self._left)
            self._left -= len(part)
            return self._large.feed(part) + (b"" if self._left else self._large.flush())
        if len(self._buffer) < 2:
            return None
        first, length = self._buffer[0], self._buffer[1] & 0x7F
        header = {126: 4, 127: 10}.get(length, 2)
        if len(self._buffer) < header:
            return None
        length = int.from_bytes(self._buffer[2:header]) if header > 2 else length
        if 0 < (opcode := first & 0x0F) < _CONTROL:
            self._binary = opcode == _BINARY
        if length > MAX_WHOLE_BYTES:
            self._left = length
            return self._take(header)
        if len(self._buffer) < header + length:
            return None
        head, payload = self._take(header), self._take(length)
        if self._binary and opcode < _CONTROL:
            return head + mask(payload, self._forbidden, exact=True)
        shown = mask(payload, self._replacements)
        return head + payload if shown == payload else _frame(first, shown)

    def _take(self, count: int) -> bytes:
        part = bytes(self._buffer[:count])
        del self._buffer[:count]
        return part


def _frame(first: int, payload: bytes) -> bytes:
    if first & _CONTROL and len(payload) > _LONGEST_CONTROL:
        # A closing frame has a two-byte code, and then a reason that must stay valid UTF-8.
        payload = payload[:2] + payload[2:_LONGEST_CONTROL].decode(errors="ignore").encode()
    if len(payload) < 126:
        return struct.pack("!BB", first, len(payload)) + payload
    if len(payload) < 2**16:
        return struct.pack("!BBH", first, 126, len(payload)) + payload
    return struct.pack("!BBQ", first, 127, len(payload)) + payload
