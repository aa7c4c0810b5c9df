"""Reads the heads of HTTP/2 messages, and writes the replies that we give in a host's place."""

import re
from dataclasses import dataclass
from urllib.parse import quote

from hpack import NeverIndexedHeaderTuple

from onggi_sidekick.broker.echoes import Echoes
from onggi_sidekick.broker.headers import Headers
from onggi_sidekick.broker.requests import Requests
from onggi_sidekick.net.explanations import explanation
from onggi_sidekick.net.route import Route
from onggi_sidekick.policy.decision import Reason

# A host may turn a request into HTTP/1.1, where a space in either of these could begin another.
_METHOD = re.compile(rb"[!#$%&'*+.^_`|~0-9A-Za-z-]+")
_PATH = re.compile(rb"\*|/[^\x00-\x20\x7f]*")
_STATUS = re.compile(rb"[1-9][0-9][0-9]")
_LENGTH = re.compile(rb"[0-9]{1,19}")
_GRPC = re.compile(rb"application/grpc([+;].*)?")
_GRPC_PERMISSION_DENIED, _GRPC_UNAVAILABLE = b"7", b"14"


@dataclass(frozen=True)
class Head:
    pseudo: dict[bytes, bytes]
    fields: Headers

    @classmethod
    def of(cls, headers: Headers) -> "Head":
        return cls(
            {name: text for name, text in headers if name.startswith(b":")},
            [(name.lower(), text) for name, text in headers if not name.startswith(b":")],
        )

    def named(self, wanted: bytes) -> list[bytes]:
        return [text for name, text in self.fields if name == wanted]

    def status(self) -> int:
        if not _STATUS.fullmatch(status := self.pseudo.get(b":status", b"")):
            raise ValueError("the status is not three digits")
        return int(status)

    def length(self) -> int | None:
        lengths = set(self.named(b"content-length"))
        if len(lengths) > 1 or not all(map(_LENGTH.fullmatch, lengths)):
            raise ValueError("the body's length is in doubt")
        return int(lengths.pop()) if lengths else None


def rewritten(request: Head, requests: Requests) -> tuple[Headers, Echoes]:
    """Returns the head for the host, and what to hide. Raises RefusedError or ValueError."""
    method, path = request.pseudo[b":method"], request.pseudo.get(b":path", b"")
    authority = [text for name, text in request.pseudo.items() if name == b":authority"]
    requests.check_host(method, path, authority + request.named(b"host"))
    is_https = request.pseudo.get(b":scheme") == b"https"
    if not (is_https and _METHOD.fullmatch(method) and _PATH.fullmatch(path)):
        raise ValueError("the scheme, the method or the path is malformed")
    fields, echoes = requests.with_secrets(request.fields)
    # In HPACK's table, a secret could be guessed from how well the sandbox's own headers compress.
    own = set(request.fields)
    fields = [each if each in own else NeverIndexedHeaderTuple(*each) for each in fields]
    return [*request.pseudo.items(), *fields], echoes


def is_grpc(request: Head) -> bool:
    return any(map(_GRPC.fullmatch, request.named(b"content-type")))


def refusal(route: Route, reason: Reason, detail: str, *, as_grpc: bool) -> tuple[Headers, bytes]:
    """Returns a head and a body. A gRPC client shows no body, so it gets the text as a status."""
    text = explanation(route.host, route.port, reason, detail)
    if as_grpc:
        return [
            (b":status", b"200"),
            (b"content-type", b"application/grpc"),
            (b"grpc-status", _GRPC_UNAVAILABLE if reason.allowed else _GRPC_PERMISSION_DENIED),
            (b"grpc-message", quote(" ".join(text.split()), safe=" ():,").encode()),
        ], b""
    return [
        (b":status", b"502" if reason.allowed else b"403"),
        (b"content-type", b"text/plain"),
        (b"content-length", b"%d" % len(text.encode())),
        (b"cache-control", b"no-store"),
    ], text.encode()
