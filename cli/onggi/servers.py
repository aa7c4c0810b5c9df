"""Which server the CLI talks to: the one in the environment, the saved one, or the embedded one."""

import ipaddress
import json
import os
import re
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from onggi.errors import UsageError
from onggi_common.home.files import replace_privately
from onggi_common.home.paths import config_directory

_FILE = "servers.json"
_FORMAT = 1


@dataclass(frozen=True)
class Server:
    url: str
    key: str = field(repr=False)

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[!-~]+", self.key):
            raise UsageError("the API key is empty or holds odd characters; copy it again")


def server_url(text: str) -> str:
    """The address in its usual form, once it is known to be safe to send a key to."""
    text = text.strip().rstrip("/")
    try:
        url = urlsplit(text)
        usable = url.scheme in ("http", "https") and url.hostname and url.port != 0
    except ValueError:
        usable = False
    if not usable or url.username or url.query or not text.isprintable():
        raise UsageError("a server's address looks like https://onggi.example.com")
    if url.scheme == "http" and not _is_loopback(url.hostname or ""):
        raise UsageError(f"{text} would get your key in the clear; use its https address")
    return text


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def environment_key() -> str:
    return os.environ.get("ONGGI_API_KEY", "").strip()


def configured_server() -> Server | None:
    """None means the embedded controller."""
    current, keys = _saved()
    if not (named := os.environ.get("ONGGI_ENDPOINT") or current):
        return None
    url = server_url(named)
    # A saved key goes only to the address that it was saved for.
    if not (key := environment_key() or keys.get(url)):
        raise UsageError(f"there is no key for {url}; set ONGGI_API_KEY or run `onggi login {url}`")
    return Server(url, key)


def saved_server(address: str) -> Server | None:
    """One that `onggi login` saved, or None for `embedded`. The environment's key is not for it."""
    if address == "embedded":
        return None
    url = server_url(address)
    if not (key := _saved()[1].get(url)):
        raise UsageError(
            f"there is no saved key for {url}; run `onggi login {url}`, "
            "then log in to this server again"
        )
    return Server(url, key)


def save(server: Server | None) -> None:
    """Make it the current server; None goes back to the embedded one."""
    _, keys = _saved()
    if server:
        keys[server.url] = server.key
    content = {"format": _FORMAT, "current": server and server.url, "keys": keys}
    replace_privately(config_directory() / _FILE, json.dumps(content, indent=2))


def _saved() -> tuple[str | None, dict[str, str]]:
    path = config_directory() / _FILE
    try:
        match json.loads(path.read_bytes()):
            case {"format": 1, "current": str() | None as current, "keys": dict(keys)}:
                return current, keys
    except FileNotFoundError:
        return None, {}
    except ValueError:
        pass
    raise UsageError(f"{path} is damaged or from a newer Onggi; delete it and log in again")
