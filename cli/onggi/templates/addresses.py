"""Turns the URLs in a project's files and the user's settings into egress entries, minus logins."""

import ipaddress
import re
from dataclasses import dataclass
from urllib.parse import urlsplit

from onggi_schema.egress_rules import RuleError, parse_rule
from onggi_schema.templates.limits import MAX_RULE_LENGTH

_SCP_FORM = re.compile(r"(?:[^@/:]+@)?([^@/:]+):(?!//)[^@]*")
# Some indexes take their token as a part of the path.
_TOKEN_LIKE = re.compile(
    r"[A-Za-z0-9]{24}|[0-9a-f]{8}-[0-9a-f]{4}-"
    r"|(?=[A-Za-z0-9]{12})(?=[A-Z0-9]*[a-z])[A-Za-z0-9][a-z]*[A-Z0-9]"
)


@dataclass(frozen=True)
class EgressAddress:
    entry: str
    url: str | None  # without login or query; None if the rest may hold a secret
    has_login: bool


def entry_for(host: str, port: int) -> str | None:
    """Gives the entry for exactly this host and port, or None if it is malformed or loopback."""
    host = host.lower().removesuffix(".")
    if not re.fullmatch(r"[a-z0-9_.:-]+", host) or host.split(".")[-1] == "localhost":
        return None
    entry = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
    try:
        if parse_rule(entry).network and ipaddress.ip_address(host).is_loopback:
            return None
    except RuleError:
        return None
    return entry if len(entry) <= MAX_RULE_LENGTH else None


def address_of(text: str) -> EgressAddress | None:
    """SSH and git addresses stand for port 443, where a sandbox reaches those hosts."""
    try:
        url = urlsplit(text.strip())
        scheme, host, port = url.scheme.rpartition("+")[2], url.hostname or "", url.port
    except ValueError:
        return None
    # An unescaped `/` in a password leaves the user's name or token where the host belongs.
    if "." not in host and "@" in url.path + url.query + url.fragment:
        return None
    if scheme in ("ssh", "git"):
        scheme, port = "https", None
    if scheme not in ("http", "https"):
        return None
    if not (entry := entry_for(host, port or (443 if scheme == "https" else 80))):
        return None
    plain = re.fullmatch(r"[A-Za-z0-9/._~+-]{0,256}", url.path) and not _TOKEN_LIKE.search(url.path)
    clean = f"{scheme}://{url.netloc.rpartition('@')[2]}{url.path}" if plain else None
    return EgressAddress(entry, clean, "@" in url.netloc or bool(url.query))


def remote_url(remote: str) -> str:
    found = _SCP_FORM.fullmatch(remote)
    return f"ssh://{found[1]}" if found else remote
