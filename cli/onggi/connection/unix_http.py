"""Plain HTTP requests to a controller on a Unix socket, made with `http.client`.

Importing httpx takes longer than all the requests of a short command, and what it adds (proxies,
TLS, a pool of connections) is of no use on a local socket.
"""

import contextlib
import http.client
import os
import socket
from collections.abc import Mapping
from json import dumps
from typing import Any, NamedTuple
from urllib.parse import quote, urlencode

from onggi.errors import UsageError
from onggi_common.protocol import PROTOCOL_HEADER

FAILURES = (OSError, http.client.HTTPException)


class Reply(NamedTuple):
    status: int
    body: bytes
    # The value of the protocol header, if the reply has one.
    protocol: str | None


def send(
    address: str,
    method: str,
    path: str,
    headers: Mapping[str, str],
    *,
    timeout: float | None,
    params: Mapping[str, Any] | None = None,
    json: Any = None,
    files: Mapping[str, tuple[None, str, str]] | None = None,
) -> Reply:
    """Sends one request on a new connection. The options mean what they do in httpx."""
    # `http.client` would refuse such a header too, but its error quotes the key.
    if not all(value.isascii() and value.isprintable() for value in headers.values()):
        raise UsageError("ONGGI_API_KEY has a character that no key has; correct it")
    target = quote(path, safe="/:%") + _query(params or {})
    body, content_type = _body(json, files)
    with contextlib.closing(http.client.HTTPConnection("localhost")) as connection:
        connection.sock = socket.socket(socket.AF_UNIX)
        connection.sock.settimeout(timeout)
        connection.sock.connect(address)
        # The server may refuse a request and hang up before the whole body has been sent.
        with contextlib.suppress(ConnectionError):
            connection.request(method, target, body or None, {**headers, **content_type})
        try:
            with connection.getresponse() as reply:
                return Reply(reply.status, reply.read(), reply.getheader(PROTOCOL_HEADER))
        except (http.client.RemoteDisconnected, http.client.IncompleteRead):
            raise ConnectionError("it hung up before its answer was complete") from None


def _query(params: Mapping[str, Any]) -> str:
    def spelt(value: Any) -> Any:
        return dumps(value) if isinstance(value, bool) else "" if value is None else value

    query = urlencode({name: spelt(value) for name, value in params.items()}, doseq=True)
    return query and f"?{query}"


def _body(
    json: Any, files: Mapping[str, tuple[None, str, str]] | None
) -> tuple[bytes, dict[str, str]]:
    if files:
        boundary = os.urandom(16).hex()
        parts = "".join(
            f'--{boundary}\r\nContent-Disposition: form-data; name="{name}"\r\n'
            f"Content-Type: {kind}\r\n\r\n{text}\r\n"
            for name, (_, text, kind) in files.items()
        )
        kind = f"multipart/form-data; boundary={boundary}"
        return f"{parts}--{boundary}--\r\n".encode(), {"Content-Type": kind}
    if json is None:
        return b"", {}
    text = dumps(json, ensure_ascii=False, separators=(",", ":"), allow_nan=False)
    return text.encode(), {"Content-Type": "application/json"}
