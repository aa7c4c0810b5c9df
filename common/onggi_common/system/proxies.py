"""Parses a company proxy's address and NO_PROXY, for the CLI, the controller and the sidekick.

No error message here quotes the address, since it may hold a password.
"""

import re
from dataclasses import dataclass, field
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from urllib.parse import quote, unquote, urlsplit

_ENTRY = re.compile(r"(?:\[(?P<six>.+)\]|(?P<other>[^:]+)):(?P<port>[0-9]{1,5})")


@dataclass(frozen=True)
class Proxy:
    scheme: str
    host: str
    port: int
    login: tuple[str, str] | None = field(repr=False)

    @property
    def address(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @property
    def url(self) -> str:
        """The proxy's URL, which includes the password."""
        login = ":".join(quote(part, safe="") for part in self.login) + "@" if self.login else ""
        return f"{self.scheme}://{login}{self.address}"


def parse_proxy(text: str) -> Proxy:
    """Parses a proxy's address, or raises ValueError."""
    scheme, _, rest = (text if "://" in text else f"http://{text.strip()}").strip().partition("://")
    scheme = scheme.lower()
    if scheme.startswith("socks"):
        raise ValueError("a SOCKS proxy cannot be used; give an HTTP proxy, as http://HOST:PORT")
    # We split the login off ourselves, since people leave "#", "/" and "@" in a password unescaped.
    login, _, address = rest.rpartition("@")
    try:
        parts = urlsplit(f"//{address}")
        host, port = (parts.hostname or "").encode("idna").decode(), parts.port
    except ValueError:
        host, port = "", None
    if scheme not in ("http", "https") or not re.fullmatch(r"[\w.:-]+", host):
        raise ValueError("a proxy's address must look like http://USER:PASSWORD@HOST:PORT")
    user, _, password = login.partition(":")
    port = port or (443 if scheme == "https" else 80)
    return Proxy(scheme, host, port, (unquote(user), unquote(password)) if login else None)


def goes_direct(no_proxy: str, host: str | IPv4Address | IPv6Address, port: int) -> bool:
    """Whether NO_PROXY covers this name or address."""
    text = str(host).lower().removesuffix(".")
    for entry in no_proxy.lower().replace(",", " ").split():
        if with_port := _ENTRY.fullmatch(entry):
            if int(with_port["port"]) != port:
                continue
            entry = with_port["six"] or with_port["other"]
        if entry == "*" or _covers(entry.strip("[]"), text):
            return True
    return False


def _covers(entry: str, host: str) -> bool:
    try:
        address = ip_address(host)
    except ValueError:
        return f".{host}".endswith("." + entry.lstrip("*").strip("."))
    try:
        return address in ip_network(entry, strict=False)
    except ValueError:
        return False
