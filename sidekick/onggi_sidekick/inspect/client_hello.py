"""Reads a TLS ClientHello's names and protocols, however it is split into records and packets."""

import contextlib
from collections.abc import Iterator

MAX_HELLO_BYTES = 65536

_HANDSHAKE, _CLIENT_HELLO, _SERVER_NAME, _ALPN = 0x16, 1, 0, 16
_RECORD_HEADER, _MESSAGE_HEADER = 5, 4
_VERSION_AND_RANDOM = 34


class HelloReader:
    def __init__(self) -> None:
        self._position = 0
        self._message = bytearray()

    def names(self, stream: bytes | bytearray) -> list[bytes] | None:
        """Takes all bytes so far. Returns None if more are needed. May raise ValueError."""
        while len(stream) >= (start := self._position + _RECORD_HEADER):
            end = start + int.from_bytes(stream[start - 2 : start])
            if stream[self._position] != _HANDSHAKE or not start < end <= MAX_HELLO_BYTES:
                raise ValueError("not a handshake record of a fair size")
            if len(stream) < end:
                break
            self._message += stream[start:end]
            self._position = end
            if self._message[0] != _CLIENT_HELLO:
                raise ValueError("not a ClientHello")
            size = _MESSAGE_HEADER + int.from_bytes(self._message[1:_MESSAGE_HEADER])
            if len(self._message) >= size:
                return self._server_names()
        return None

    def protocols(self) -> list[bytes]:
        """Returns what a whole ClientHello offers by ALPN. TLS itself refuses a malformed list."""
        protocols = []
        with contextlib.suppress(ValueError):
            for entries in self._lists(_ALPN):
                while entries:
                    protocol, entries = _vector(entries, 1)
                    protocols.append(bytes(protocol))
        return protocols

    def _server_names(self) -> list[bytes]:
        """Returns every server name, because servers disagree on which of several counts."""
        names = []
        for entries in self._lists(_SERVER_NAME):
            while entries:
                name, entries = _vector(entries[1:], 2)
                names.append(bytes(name))
        return names

    def _lists(self, wanted: int) -> Iterator[memoryview]:
        """Yields the list in each extension of one kind."""
        hello, _ = _vector(memoryview(bytes(self._message[1:])), _MESSAGE_HEADER - 1)
        rest = hello[_VERSION_AND_RANDOM:]
        for width in (1, 2, 1):  # Skip the session id, cipher suites and compression methods.
            _, rest = _vector(rest, width)
        extensions = _vector(rest, 2)[0] if rest else rest
        while extensions:
            kind = int.from_bytes(extensions[:2])
            content, extensions = _vector(extensions[2:], 2)
            if kind == wanted:
                yield _vector(content, 2)[0]


def _vector(data: memoryview, width: int) -> tuple[memoryview, memoryview]:
    """Splits off a field that has a length prefix of `width` bytes. Returns it and the rest."""
    end = width + int.from_bytes(data[:width])
    if end > len(data):
        raise ValueError("a field runs past its end")
    return data[width:end], data[end:]
