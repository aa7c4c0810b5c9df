"""Hides echoes of a secret behind as many asterisks, so that every length and offset stays true."""

import base64
from collections.abc import Iterable

_SHORTEST_ENCODED = 8  # a shorter one would turn up by chance


def spellings(value: bytes) -> set[bytes]:
    """The value, and the part of its base64 that no neighbour changes, at each alignment."""
    encoded = (
        base64.b64encode(bytes(shift) + value)[(shift * 4 + 2) // 3 : (shift + len(value)) * 4 // 3]
        for shift in range(3)
    )
    return {value, *(each for each in encoded if len(each) >= _SHORTEST_ENCODED)}


def mask(data: bytes, hidden: Iterable[bytes]) -> bytes:
    masker = Masker(hidden)
    return masker.feed(data) + masker.flush()


class Masker:
    """Masks a stream. It holds back only an ending that the next bytes could make a secret of."""

    def __init__(self, hidden: Iterable[bytes]) -> None:
        self._hidden = tuple(hidden)
        self._held = self._held_masked = b""

    def feed(self, data: bytes) -> bytes:
        text, masked = self._held + data, bytearray(self._held_masked + data)
        ready = len(text)
        for secret in self._hidden:
            start = text.find(secret)
            while start >= 0:
                masked[start : start + len(secret)] = b"*" * len(secret)
                start = text.find(secret, start + 1)
            ready = min(ready, _unfinished_from(text, secret))
        self._held, self._held_masked = text[ready:], bytes(masked[ready:])
        return bytes(masked[:ready])

    def flush(self) -> bytes:
        rest, self._held, self._held_masked = self._held_masked, b"", b""
        return rest


def _unfinished_from(text: bytes, secret: bytes) -> int:
    start = text.find(secret[:1], max(len(text) - len(secret) + 1, 0))
    while start >= 0 and not secret.startswith(text[start:]):
        start = text.find(secret[:1], start + 1)
    return start if start >= 0 else len(text)


class FrameMasker:
    """Masks what a WebSocket server sends, and never holds back the end of a frame."""

    def __init__(self, hidden: Iterable[bytes]) -> None:
        self._payload = Masker(hidden)
        self._header = b""
        self._left = 0

    def feed(self, data: bytes) -> bytes:
        parts, position = [], 0
        while position < len(data):
            part = data[position : position + (self._left or 1)]
            position += len(part)
            if self._left:
                self._left -= len(part)
                parts += [self._payload.feed(part), b"" if self._left else self._payload.flush()]
            else:
                self._read_header(part)
                parts.append(part)
        return b"".join(parts)

    def _read_header(self, byte: bytes) -> None:
        self._header += byte
        if len(self._header) >= 2:
            length = self._header[1] & 0x7F
            if len(self._header) == {126: 4, 127: 10}.get(length, 2):
                self._left = int.from_bytes(self._header[2:]) if length >= 126 else length
                self._header = b""
