"""Turns what a user typed as a repository into a URL to clone and the host that it needs."""

import re
from dataclasses import dataclass
from urllib.parse import urlsplit

from onggi_controller.errors import RefusedError

_PORTS = {"https": 443, "http": 80, "git": 9418}
_SCP_FORM = re.compile(r"(?:[^@/:]+@)?(?P<host>[^@/:]+):(?!//)/?(?P<path>[^@:]+)")
_HOST = re.compile(r"[a-z0-9][a-z0-9._-]*|[0-9a-f:.]+")


@dataclass(frozen=True)
class Source:
    url: str
    host_and_port: str


def parse_source(repository: str) -> Source:
    """SSH forms become HTTPS, since a sandbox holds no SSH key."""
    if scp := _SCP_FORM.fullmatch(repository):
        repository = f"ssh://{scp['host']}/{scp['path']}"
    # No message repeats the URL, which may hold a token.
    unusable = RefusedError("the repository must be an https, http, git or SSH address")
    try:
        url = urlsplit(repository)
        port = url.port
    except ValueError:
        raise unusable from None
    if url.scheme not in (*_PORTS, "ssh") or not _HOST.fullmatch(host := url.hostname or ""):
        raise unusable
    if url.password or url.query or (url.username and url.scheme != "ssh"):
        raise RefusedError(
            "the repository's address holds credentials, which never enter a sandbox; "
            "leave them out, or clone it here and teleport the clone"
        )
    scheme, port = ("https", None) if url.scheme == "ssh" else (url.scheme, port)
    host = f"[{host}]" if ":" in host else host.rstrip(".")
    authority = f"{host}:{port}" if port else host
    return Source(f"{scheme}://{authority}{url.path}", f"{host}:{port or _PORTS[scheme]}")
