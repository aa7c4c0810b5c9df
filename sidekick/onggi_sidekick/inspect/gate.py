"""Checks that a client asks for the host that it was let through to, by TLS name and by `Host`.

Many hosts share one address, so without this an allowed name would open all of its neighbours.
Bytes are held only inside a ClientHello or a request's head, on which no server acts until it is
whole. Any other protocol therefore passes with no delay, and is soon not looked at any more.
"""

import re
from collections.abc import Callable, Iterable

from onggi_sidekick.inspect.client_hello import HelloReader
from onggi_sidekick.policy.decision import Reason
from onggi_sidekick.policy.hosts import Address, split_authority
from onggi_sidekick.policy.synthetic_addresses import SYNTHETIC

MAX_HEAD_BYTES = 2**17

_TOKEN = rb"[!#$%&'*+.^_`|~0-9A-Za-z-]+"
_WORD = re.compile(_TOKEN)
_TLS_START = re.compile(rb"[\x15\x16]\x03(?:[\x01-\x04]|...\x01)", re.DOTALL)
_MAYBE_TLS = re.compile(rb"[\x15\x16](?:\x03.{0,3})?", re.DOTALL)
_REQUEST_LINE = re.compile(rb"(%b)\s+(\S.*)\sHTTP/[0-9.]+\s*" % _TOKEN, re.IGNORECASE)
_REQUEST_START = re.compile(rb"%b\s+(?:/|[A-Za-z]+://)" % _TOKEN)
_ABSOLUTE = re.compile(rb"[A-Za-z][A-Za-z0-9+.-]*://([^/?#]*)")
_HEADER = re.compile(rb"(%b):([^\r]*)\r?" % _TOKEN)
_CHUNK_SIZE = re.compile(rb"([0-9A-Fa-f]{1,16})[ \t]*(?:;[^\r]*)?\r\n")
_END_OF_LINE, _END_OF_HEAD = re.compile(rb"\n"), re.compile(rb"\n\r?\n")
_BLANKS = re.compile(rb"\s+")


class RefusedError(Exception):
    def __init__(self, reason: Reason, opening: bytes) -> None:
        super().__init__(reason)
        self.reason = reason
        self.opening = opening  # These bytes tell which protocol to answer in.


def is_destination(authority: bytes, host: str | Address, port: int) -> bool:
    return split_authority(authority.decode("latin-1")) in ((host, None), (host, port))


def asks_for(
    method: bytes, target: bytes, host_headers: Iterable[bytes], host: str | Address, port: int
) -> bool:
    """Whether every host that a request names is the destination."""
    named = list(host_headers)
    if absolute := _ABSOLUTE.match(target):
        named.append(absolute[1])
    elif method.upper() == b"CONNECT" or not (target.startswith(b"/") or target == b"*"):
        named.append(target)
    return all(is_destination(each, host, port) for each in named)


def _is_synthetic(authority: bytes) -> bool:
    """Whether this is one of our synthetic addresses, which cannot name another host.

    A program that resolved the name itself may send that address as its `Host`.
    """
    found = split_authority(authority.decode("latin-1"))
    return found is not None and not isinstance(found[0], str) and found[0] in SYNTHETIC


class Gate:
    def __init__(self, host: str | Address, port: int) -> None:
        self.finished = False  # Once this is true, nothing more is checked or held.
        self._host, self._port = host, port
        self._unread, self._unsent = bytearray(), bytearray()
        self._step: Callable[[], bool] = self._sniff  # Each step returns whether it made progress.
        self._searched = self._body_left = 0
        self._method = self._target = b""
        self.hello = HelloReader()

    def admit(self, data: bytes) -> bytes:
        """Takes the client's next bytes, and returns those that may go on. Raises RefusedError."""
        if self.finished:
            return data
        if len(data) <= self._body_left:
            self._body_left -= len(data)
            return data
        self._unread += data
        self._unsent += data
        while self._unread and not self.finished and self._advance():
            pass
        holding = self._step in (self._read_hello, self._read_head) and not self.finished
        ready = max(len(self._unsent) - len(self._unread), 0) if holding else len(self._unsent)
        admitted = bytes(self._unsent[:ready])
        del self._unsent[:ready]
        return admitted

    def _advance(self) -> bool:
        if not self._body_left:
            return self._step()
        size = min(self._body_left, len(self._unread))
        self._body_left -= size
        del self._unread[:size]
        return True

    def _sniff(self) -> bool:
        if blank := _BLANKS.match(self._unread):  # Servers skip leading whitespace.
            self._take(blank.end())
        elif _TLS_START.match(self._unread):
            self._step = self._read_hello
        elif _WORD.match(self._unread, 0, 1):
            self._step = self._read_first_line
        elif _MAYBE_TLS.fullmatch(self._unread):
            return False
        else:
            self.finished = True
        return True

    def _read_hello(self) -> bool:
        opening = b"\x16\x03"
        try:
            names = self.hello.names(self._unread)
        except ValueError:
            raise RefusedError(Reason.MALFORMED_REQUEST, opening) from None
        if not all(is_destination(name, self._host, self._port) for name in names or ()):
            raise RefusedError(Reason.TLS_NAME_MISMATCH, opening)
        self.finished = names is not None
        return False

    def _read_first_line(self) -> bool:
        end = self._find(_END_OF_LINE)
        if end is None and len(self._unread) <= MAX_HEAD_BYTES:
            return False
        if end is None and _REQUEST_START.match(self._unread, 0, MAX_HEAD_BYTES):
            raise self._refusal(Reason.MALFORMED_REQUEST)
        if end and (line := _REQUEST_LINE.fullmatch(bytes(self._unread[:end]))):
            self._method, self._target = line[1], line[2].strip()
            self._step = self._read_head
        else:
            self.finished = True
        return True

    def _read_head(self) -> bool:
        if (head := self._take_through(_END_OF_HEAD)) is None:
            return False
        headers: dict[bytes, list[bytes]] = {}
        for line in head.split(b"\n")[1:-2]:
            if not (header := _HEADER.fullmatch(line)):
                raise self._refusal(Reason.MALFORMED_REQUEST)
            headers.setdefault(header[1].lower(), []).append(header[2].strip().lower())
        hosts = [each for each in headers.get(b"host", []) if not _is_synthetic(each)]
        if not asks_for(self._method, self._target, hosts, self._host, self._port):
            raise self._refusal(Reason.HOST_MISMATCH)
        # If the body's length were ambiguous, the body could hide a second request.
        match headers.get(b"transfer-encoding"), [*{*headers.get(b"content-length", [b"0"])}]:
            case None, [length] if length.isdigit() and len(length) < 20:
                self._body_left, self._step = int(length), self._sniff
            case [b"chunked"], _ if b"content-length" not in headers:
                self._step = self._read_chunk_size
            case _:
                raise self._refusal(Reason.MALFORMED_REQUEST)
        return True

    def _read_chunk_size(self) -> bool:
        if (line := self._take_through(_END_OF_LINE)) is None:
            return False
        if not (found := _CHUNK_SIZE.fullmatch(line)):
            raise self._refusal(Reason.MALFORMED_REQUEST)
        if size := int(found[1], 16):
            self._body_left, self._step = size, self._read_chunk_end
        else:
            self._step = self._read_trailer
        return True

    def _read_chunk_end(self) -> bool:
        if len(self._unread) < 2:
            return False
        if self._take(2) != b"\r\n":
            raise self._refusal(Reason.MALFORMED_REQUEST)
        self._step = self._read_chunk_size
        return True

    def _read_trailer(self) -> bool:
        line = self._take_through(_END_OF_LINE)
        if line in (b"\r\n", b"\n"):
            self._step = self._sniff
        return line is not None

    def _find(self, ending: re.Pattern[bytes]) -> int | None:
        found = ending.search(self._unread, self._searched, MAX_HEAD_BYTES)
        # Resume where this search ended, or a head sent byte by byte would take quadratic time.
        self._searched = 0 if found else max(len(self._unread) - 2, 0)
        return found.end() if found else None

    def _take_through(self, ending: re.Pattern[bytes]) -> bytes | None:
        if end := self._find(ending):
            return self._take(end)
        if len(self._unread) > MAX_HEAD_BYTES:
            raise self._refusal(Reason.MALFORMED_REQUEST)
        return None

    def _take(self, size: int) -> bytes:
        taken = bytes(self._unread[:size])
        del self._unread[:size]
        return taken

    def _refusal(self, reason: Reason) -> RefusedError:
        return RefusedError(reason, http_opening(self._method))


def http_opening(method: bytes) -> bytes:
    return b"HEAD / HTTP/1.1" if method == b"HEAD" else b"GET / HTTP/1.1"
