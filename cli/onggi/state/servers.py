"""Which server the CLI talks to: the one in the environment, the saved one, or the embedded one."""

import itertools
import os
import re
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

from onggi.errors import UsageError
from onggi.state.json_file import IfDamaged, JsonFile
from onggi.state.ssh_address import SshAddress
from onggi_common.home.paths import config_directory
from onggi_common.system.loopback import is_loopback

EMBEDDED = "embedded"
_NAME = re.compile(r"[A-Za-z0-9][\w.-]{0,63}", re.ASCII)


@dataclass(frozen=True)
class Server:
    url: str
    # A box supplies its own key, and is never sent this one.
    key: str = field(default="", repr=False)

    def __post_init__(self) -> None:
        if not (is_box(self.url) or re.fullmatch(r"[!-~]+", self.key)):
            raise UsageError("the API key is empty or holds odd characters; copy it again")


@dataclass
class Saved:
    """What `onggi login` has kept."""

    current: str | None = None  # an address; None is the embedded controller
    servers: dict[str, Server] = field(default_factory=dict)  # by name

    def name_of(self, url: str) -> str | None:
        return next((name for name, each in self.servers.items() if each.url == url), None)

    def url_of(self, reference: str) -> str:
        if "://" in reference:
            return server_url(reference)
        if reference not in self.servers:
            raise UsageError(
                f"no server is saved as {reference}; `onggi servers` lists them, and "
                "a server's address looks like https://onggi.example.com or ssh://user@host"
            )
        return self.servers[reference].url

    def key_for(self, url: str) -> str:
        name = self.name_of(url)
        return self.servers[name].key if name else ""

    def check_name(self, name: str, url: str) -> None:
        if name == EMBEDDED or not _NAME.fullmatch(name):
            raise UsageError("a server's name is up to 64 letters, digits and ._-, not `embedded`")
        if name in self.servers and self.servers[name].url != url:
            raise UsageError(f"{name} already names {self.servers[name].url}; choose another")

    def add(self, server: Server, name: str | None = None) -> str:
        earlier = self.name_of(server.url)
        if name is None:
            name = earlier or self._free_name(server.url)
        self.check_name(name, server.url)
        if earlier and earlier != name:
            del self.servers[earlier]
        self.servers[name] = server
        return name

    def write(self) -> None:
        servers = {name: {"url": each.url, "key": each.key} for name, each in self.servers.items()}
        _file().write(current=self.current, servers=servers)

    def _free_name(self, url: str) -> str:
        host = (urlsplit(url).hostname or "")[:60]
        stem = host if _NAME.fullmatch(host) else "server"
        names = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
        return next(name for name in names if name not in (*self.servers, EMBEDDED))


def is_box(url: str) -> bool:
    return url.lower().startswith("ssh://")


def server_url(text: str) -> str:
    """Gives the address in its usual form, after checking that a key can safely be sent to it."""
    text = text.strip().rstrip("/")
    if is_box(text):
        return str(SshAddress.parse(text))
    try:
        url = urlsplit(text)
        usable = url.scheme in ("http", "https") and url.hostname and url.port != 0
    except ValueError:
        usable = False
    if not usable or url.username or url.query or not text.isprintable():
        raise UsageError(
            "a server's address looks like https://onggi.example.com or ssh://user@host"
        )
    if url.scheme == "http" and not is_loopback(url.hostname or ""):
        raise UsageError(f"{text} would get your key in the clear; use its https address")
    return text


def environment_key() -> str:
    return os.environ.get("ONGGI_API_KEY", "").strip()


def environment_key_for(url: str, saved: Saved) -> str:
    """Gives ONGGI_API_KEY, unless ONGGI_ENDPOINT shows that it belongs to another server."""
    named = os.environ.get("ONGGI_ENDPOINT", "")
    # An unknown name may be the one under which this login is about to be saved.
    is_known = "://" in named or named in (EMBEDDED, *saved.servers)
    return "" if is_known and configured_url(saved) != url else environment_key()


def configured_url(saved: Saved) -> str | None:
    named = os.environ.get("ONGGI_ENDPOINT") or saved.current or EMBEDDED
    return None if named == EMBEDDED else saved.url_of(named)


def configured_box() -> str | None:
    url = configured_url(load())
    return url if url and is_box(url) else None


def configured_server() -> Server | None:
    """None means the embedded controller."""
    if not (url := configured_url(saved := load())):
        return None
    if is_box(url):
        return Server(url)
    # A saved key goes only to the address that it was saved for.
    if not (key := environment_key() or saved.key_for(url)):
        raise UsageError(f"there is no key for {url}; set ONGGI_API_KEY or run `onggi login {url}`")
    return Server(url, key)


def saved_server(reference: str) -> Server | None:
    """Finds a saved server by its name or address, and gives None for `embedded`.

    The environment's key is never used for it.
    """
    if reference == EMBEDDED:
        return None
    saved = load()
    if not (name := saved.name_of(url := saved.url_of(reference))):
        raise UsageError(
            f"there is no saved key for {url}; run `onggi login {url}`, "
            "then `onggi servers use` to come back"
        )
    return saved.servers[name]


def save(server: Server | None, name: str | None = None) -> None:
    """Makes it the current server. None selects the embedded controller."""
    saved = load()
    if server:
        saved.add(server, name)
    saved.current = server.url if server else None
    saved.write()


def load() -> Saved:
    return _file().parse(_parse) or Saved()


def _parse(record: dict[str, Any]) -> Saved:
    match record:
        case {"format": 1, "current": str() | None as current, "keys": dict(keys)}:
            saved = Saved(current)
            for url, key in keys.items():
                saved.add(Server(url, key))
            return saved
        case {"format": 2, "current": str() | None as current, "servers": dict(servers)}:
            return Saved(current, {name: Server(**each) for name, each in servers.items()})
    raise ValueError("the record fits neither format")


def _file() -> JsonFile:
    path, advice = config_directory() / "servers.json", "delete it and log in again"
    return JsonFile(path, advice, if_damaged=IfDamaged.START_OVER, version=2, indent=2)
