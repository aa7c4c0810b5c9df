"""A console session's credential, which is a key in two halves.

One half is a cookie. Cookies ignore ports, so a forwarded dev server receives it too. The other
half, the proof, is in the page's storage, which belongs to one port. The key combines both with the
address and the process that issued them, so a program that later takes over the port learns nothing
that works.
"""

import hashlib
import re
import secrets
from urllib.parse import urlsplit

from starlette.requests import HTTPConnection
from starlette.responses import Response

from onggi_common.system.loopback import is_loopback
from onggi_controller.errors import ForbiddenError
from onggi_controller.settings import Settings

PROOF_HEADER = "x-onggi-proof"
_RELAY_HEADER = "x-onggi-relay"
_PROOF_PROTOCOL = "proof."
_HOST = re.compile(r"([a-z0-9._-]+|\[[0-9a-f:.]+\])(:\d{1,5})?")


def presented_key(connection: HTTPConnection) -> str | None:
    """Returns the session's key, or None unless the request has both halves."""
    offered = connection.scope.get("subprotocols", ())
    proofs = (p.removeprefix(_PROOF_PROTOCOL) for p in offered if p.startswith(_PROOF_PROTOCOL))
    if not (proof := connection.headers.get(PROOF_HEADER) or next(proofs, "")):
        return None
    check_origin(connection)
    half = connection.cookies.get(cookie_name(connection, "console"))
    return _joined(connection, half, proof) if half else None


def issue(connection: HTTPConnection, response: Response, seconds: int) -> tuple[str, str]:
    """Sets a new cookie. Returns the key to store, and the proof for the page."""
    if _holder(connection) is None:
        raise ForbiddenError("the console is not served on this port; run `onggi console`")
    half, proof = secrets.token_urlsafe(32), secrets.token_urlsafe(32)
    _set_cookie(connection, response, half, seconds)
    return _joined(connection, half, proof), proof


def withdraw(connection: HTTPConnection, response: Response) -> None:
    _set_cookie(connection, response, "", 0)


def check_host(connection: HTTPConnection) -> None:
    """Refuses a workspace's host name, and a foreign name that points here (DNS rebinding)."""
    settings = _settings(connection)
    if not (match := _HOST.fullmatch(host_of(connection))):
        raise ForbiddenError("the request's Host header is malformed")
    name = match[1].strip("[]")
    if is_loopback(name):
        return
    if settings.public_url:
        ours = name == urlsplit(settings.public_url).hostname
    else:
        # Under TLS, the certificate vouches for the name.
        of_workspace = settings.domain and name.rstrip(".").endswith(f".{settings.domain}")
        ours = is_secure(connection) and not of_workspace
    if not ours:
        raise ForbiddenError("the console is not served under this name; run `onggi console`")


def check_origin(connection: HTTPConnection) -> None:
    """Only the console's own page may call. Browsers leave Origin out of a page's own GETs."""
    check_host(connection)
    origin, host = connection.headers.get("origin"), host_of(connection)
    if origin is None:
        site = connection.headers.get("sec-fetch-site", "same-origin")
        ours = connection.scope.get("method") in ("GET", "HEAD") and site == "same-origin"
    else:
        ours = origin in (f"https://{host}", own_origin(connection))
    if not ours:
        raise ForbiddenError(
            "the request did not come from the console's own page; "
            "a proxy must pass on the Host and Origin headers"
        )


def host_of(connection: HTTPConnection) -> str:
    return connection.headers.get("host", "").lower()


def own_origin(connection: HTTPConnection) -> str:
    return f"{'https' if is_secure(connection) else 'http'}://{host_of(connection)}"


def is_secure(connection: HTTPConnection) -> bool:
    """Whether the browser uses TLS. A request for a loopback host has bypassed any TLS proxy."""
    if connection.scope["scheme"] in ("https", "wss"):
        return True
    settings, host = _settings(connection), host_of(connection)
    if f"https://{host}" == settings.public_url:
        return True
    match = _HOST.fullmatch(host)
    return settings.behind_tls_proxy and not (match and is_loopback(match[1].strip("[]")))


def cookie_name(connection: HTTPConnection, purpose: str) -> str:
    """Each port has its own cookie. The `__Host-` prefix stops a sibling domain from setting it."""
    address = hashlib.sha256(host_of(connection).encode()).hexdigest()[:12]
    return f"{'__Host-' if is_secure(connection) else ''}onggi-{purpose}-{address}"


def _set_cookie(connection: HTTPConnection, response: Response, half: str, seconds: int) -> None:
    name, secure = cookie_name(connection, "console"), is_secure(connection)
    response.set_cookie(name, half, seconds, secure=secure, httponly=True, samesite="strict")


def _joined(connection: HTTPConnection, half: str, proof: str) -> str:
    # No header can hold a line break, so this cannot be sent as a bearer key.
    place = (host_of(connection), str(_port(connection)), str(_holder(connection)))
    return "\n".join(("console", *place, half, proof))


def _port(connection: HTTPConnection) -> int | None:
    """None on the private socket."""
    _, port = connection.scope.get("server") or (None, None)
    return port


def _holder(connection: HTTPConnection) -> str | None:
    """Identifies the process on the browser's port. Under TLS, no other can impersonate it."""
    if _port(connection) is None:
        return connection.headers.get(_RELAY_HEADER) or None
    return "" if is_secure(connection) else str(connection.app.state.run_id)


def _settings(connection: HTTPConnection) -> Settings:
    settings: Settings = connection.app.state.controller.context.settings
    return settings
