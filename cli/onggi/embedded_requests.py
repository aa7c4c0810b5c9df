"""A request to the embedded controller that streams nothing, made with the standard library.

Loading httpx takes longer than all the requests of a short command, and none of what it brings
(proxies, TLS, a pool of connections) is of use on a local socket.
"""

import contextlib
import http.client
import os
import socket
from collections.abc import Mapping
from json import dumps
from typing import Any
from urllib.parse import quote, urlencode

from onggi.errors import UsageError

FAILURES = (OSError, http.client.HTTPException)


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
    with contextlib.closing(http.client.HTTPConnection("localhost")) as connection:
        connection.sock = socket.socket(socket.AF_UNIX)
        connection.sock.settimeout(timeout)
        connection.sock.connect(address)
        try:
            connection.request(method, target, body, {**headers, **described})
        except ValueError:  # Its text would show the key.
            raise UsageError("ONGGI_API_KEY has a character that no key has; correct it") from None
        except ConnectionError:
            pass  # A refusal may come before the whole body has gone.
        with connection.getresponse() as reply:
            return reply.status, reply.read()


def _query(params: Mapping[str, Any]) -> str:
    def spelt(value: Any) -> Any:
        return dumps(value) if isinstance(value, bool) else "" if value is None else value

    query = urlencode({name: spelt(value) for name, value in params.items()}, doseq=True)
    return query and f"?{query}"


def _body(
    json: Any, files: Mapping[str, tuple[None, str, str]] | None
) -> tuple[bytes | None, dict[str, str]]:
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
        return None, {}
    text = dumps(json, ensure_ascii=False, separators=(",", ":"), allow_nan=False)
    return text.encode(), {"Content-Type": "application/json"}
