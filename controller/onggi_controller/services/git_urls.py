"""Turns what a user typed as a repository into a URL to clone and the host that it needs."""

import ipaddress
import re
from dataclasses import dataclass
from urllib.parse import urlsplit

from onggi_controller.errors import RefusedError

_PORTS = {"https": 443, "http": 80, "git": 9418}
_SCP_FORM = re.compile(r"(?:[^@/:]+@)?(?P<host>[^@/:]+):(?!//)/?(?P<path>[^@:]+)")
# This is at least as strict as the sidekick, which refuses a whole policy for one bad host.
_NAME = re.compile(r"(?!-)([a-z0-9_-]{1,63}\.)*(?!([0-9]+|0x[0-9a-f]*)$)[a-z0-9_-]{1,63}")
_MAX_NAME_LENGTH = 253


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
    if url.scheme not in (*_PORTS, "ssh"):
        raise unusable
    if not _is_host(host := (url.hostname or "").removesuffix(".")):
        raise RefusedError("the repository's address has no valid host name; check its spelling")
    if url.password or url.query or (url.username and url.scheme != "ssh"):
        raise RefusedError(
            "the repository's address holds credentials, which never enter a sandbox; "
            "leave them out, or clone it here and teleport the clone"
        )
    scheme, port = ("https", None) if url.scheme == "ssh" else (url.scheme, port)
    host = f"[{host}]" if ":" in host else host
    authority = f"{host}:{port}" if port else host
    return Source(f"{scheme}://{authority}{url.path}", f"{host}:{port or _PORTS[scheme]}")


def _is_host(host: str) -> bool:
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return len(host) <= _MAX_NAME_LENGTH and bool(_NAME.fullmatch(host))
    return "%" not in host
