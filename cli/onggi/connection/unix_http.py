"""A request to the embedded controller that streams nothing, made on a bare socket.

Loading httpx, or even http.client, takes longer than all the requests of a short command, and none
of what they bring (proxies, TLS, a pool of connections) is of use on a local socket.
"""

import contextlib
import os
import socket
from collections.abc import Mapping
from json import dumps
from typing import Any
from urllib.parse import quote, urlencode

import httptools

from onggi.errors import UsageError

FAILURES = (OSError, httptools.HttpParserError)
_READ_BYTES = 2**16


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
) -> tuple[int, bytes]:
    """Gives the reply's status and body. The options mean what they do in httpx."""
    target = quote(path, safe="/:%") + _query(params or {})
    body, described = _body(json, files)
    fields = {"Host": "localhost", **headers, **described, "Content-Length": str(len(body))}
    if not all(value.isascii() and value.isprintable() for value in fields.values()):
        raise UsageError("ONGGI_API_KEY has a character that no key has; correct it")
    lines = [f"{method} {target} HTTP/1.1", *(f"{name}: {text}" for name, text in fields.items())]
    with socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(timeout)
        connection.connect(address)
        # A refusal may come before the whole body has gone.
        with contextlib.suppress(ConnectionError):
            connection.sendall("\r\n".join([*lines, "", ""]).encode() + body)
        return _Reply().read(connection)


class _Reply:
    def __init__(self) -> None:
        self._parser = httptools.HttpResponseParser(self)
        self._status = 0
        self._blocks: list[bytes] = []
        self._complete = False

    def read(self, connection: socket.socket) -> tuple[int, bytes]:
        while not self._complete:
            if not (data := connection.recv(_READ_BYTES)):
                raise ConnectionError("it hung up before its answer was complete")
            self._parser.feed_data(data)
        body = b"".join(self._blocks)
        self._blocks.clear()  # The parser and this hold each other, and so are freed late.
        return self._status, body

    # What the parser tells us.

    def on_headers_complete(self) -> None:
        self._status = self._parser.get_status_code()

    def on_body(self, block: bytes) -> None:
        self._blocks.append(block)

    def on_message_complete(self) -> None:
        self._complete = True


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
