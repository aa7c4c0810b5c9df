"""Downloads one version of an npm package without npm, and checks it against its hash.

mise and xterm.js are published there and not on PyPI. This module follows npm's own settings for
the registry, its login, the proxy and the CA, so a machine on which npm works needs no others. It
never reads a project's `.npmrc`, because the current directory may be a stranger's repository.
The wheel's build and the images run it before any library is installed, so it imports none.
"""

import base64
import contextlib
import hashlib
import http.client
import io
import json
import os
import re
import ssl
import tarfile
import tempfile
import time
import urllib.error
import urllib.request
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO
from urllib.parse import SplitResult, unquote, urlsplit

_DEFAULT_REGISTRY = "https://registry.npmjs.org/"
_SYSTEM_FILES = ("/etc/npmrc", "/usr/etc/npmrc", "/usr/local/etc/npmrc", "/opt/homebrew/etc/npmrc")
_SILENCE_SECONDS = 30
_RETRY_SECONDS = (1, 4)
_MAX_BYTES = 2**29


class DownloadError(Exception):
    """Its message names the registry's host, but never a login: sandboxes may be shown it."""


@dataclass(frozen=True)
class Package:
    name: str
    version: str
    # As a lock file spells it: "sha512-…". With None, the hash that the registry lists is used.
    integrity: str | None


@contextlib.contextmanager
def download(package: Package, authorities: Sequence[str] = ()) -> Iterator[tarfile.TarFile]:
    """Gives the checked archive. `authorities` are PEM files to trust besides the system's."""
    # The file has no name, so a process that is killed leaves nothing behind.
    with tempfile.TemporaryFile() as file:
        try:
            registry = _Registry(package.name, authorities)
            expected = package.integrity or registry.listed_integrity(package)
            stem = package.name.rpartition("/")[2]
            registry.get(f"{package.name}/-/{stem}-{package.version}.tgz", file)
        except (ValueError, http.client.InvalidURL):
            # These errors quote the value, which may hold a password.
            raise DownloadError("npm's setting for the registry or proxy is malformed") from None
        digest = base64.b64encode(hashlib.file_digest(file, "sha512").digest()).decode()
        if f"sha512-{digest}" not in expected.split():
            raise DownloadError(f"{package.name} from {registry.host} does not match its checksum")
        file.seek(0)
        with tarfile.open(fileobj=file) as archive:
            yield archive


def open_member(archive: tarfile.TarFile, name: str) -> IO[bytes]:
    """Opens one file of a package. Nothing is ever unpacked to a path that the archive names."""
    with contextlib.suppress(KeyError):
        if member := archive.extractfile(f"package/{name}"):
            return member
    raise DownloadError(f"the package has no {name}")


class _Registry:
    def __init__(self, package: str, authorities: Sequence[str]) -> None:
        settings = _read_settings()
        scoped = settings.get(f"{package.partition('/')[0]}:registry")
        url = urlsplit(scoped or settings.get("registry") or _DEFAULT_REGISTRY)
        if url.scheme not in ("http", "https") or not url.hostname or url.port == 0:
            raise ValueError
        self.host = url.netloc.rpartition("@")[2]
        place = f"//{self.host}{url.path.rstrip('/')}/"
        self._url = f"{url.scheme}:{place}"
        self._login = _login(settings, url, place)
        self._opener = urllib.request.build_opener(
            urllib.request.ProxyHandler(_proxies(settings, url.hostname)),
            urllib.request.HTTPSHandler(context=_tls_context(settings, authorities)),
        )

    def listed_integrity(self, package: Package) -> str:
        self.get(package.name.replace("/", "%2f"), listing := io.BytesIO())
        try:
            return str(json.load(listing)["versions"][package.version]["dist"]["integrity"])
        except (LookupError, TypeError, ValueError):
            raise DownloadError(f"{self.host} does not list {package.name}'s version") from None

    def get(self, path: str, target: IO[bytes]) -> None:
        """Fills `target` and rewinds it. Tries again if the registry is busy or hangs up."""
        for pause in (*_RETRY_SECONDS, None):
            try:
                return self._get_once(path, target)
            except urllib.error.HTTPError as error:
                error.close()
                problem = f"{self.host} answered {error.code} for {unquote(path)}"
                transient = error.code == 429 or error.code >= 500
            except http.client.InvalidURL:
                raise
            except (OSError, http.client.HTTPException) as error:
                cause = error.reason if isinstance(error, urllib.error.URLError) else error
                problem = f"the download from {self.host} failed: {cause}"
                transient = isinstance(cause, ConnectionResetError)
            if not transient or pause is None:
                break
            time.sleep(pause)
        raise DownloadError(problem)

    def _get_once(self, path: str, target: IO[bytes]) -> None:
        request = urllib.request.Request(self._url + path, headers={"User-Agent": "onggi"})
        if self._login:
            # A registry may redirect to a storage service, which must not get the login.
            request.add_unredirected_header("Authorization", self._login)
        target.seek(0)
        target.truncate()
        with self._opener.open(request, timeout=_SILENCE_SECONDS) as response:
            while chunk := response.read(2**20):
                target.write(chunk)
                if target.tell() > _MAX_BYTES:
                    raise DownloadError(f"{self.host} sent far more than the package holds")
            if response.length:
                raise ConnectionResetError("it was cut short")
        target.seek(0)


def _read_settings() -> dict[str, str]:
    """As in npm, the environment overrides the user's file, which overrides the system's."""
    variables = {
        name.lower().removeprefix("npm_config_").replace("_", "-"): value
        for name, value in sorted(os.environ.items())
        if name.lower().startswith("npm_config_") and value
    }
    system = [variables["globalconfig"]] if "globalconfig" in variables else _SYSTEM_FILES
    settings: dict[str, str] = {}
    for path in (*system, variables.get("userconfig", "~/.npmrc")):
        with contextlib.suppress(OSError):
            text = Path(os.path.expanduser(path)).read_text(errors="replace")
            text = re.sub(r"\$\{(\w+)\??\}", lambda found: os.environ.get(found[1], ""), text)
            for key, value in re.findall(r"^[ \t]*([^#;=\s]+)[ \t]*=(.*)", text, re.MULTILINE):
                settings[key] = re.split(r"\s[#;]", value)[0].strip().strip("\"'")
    return {
        key: value
        for key, value in (settings | variables).items()
        if value not in ("", "false", "null")
    }


def _login(settings: dict[str, str], url: SplitResult, place: str) -> str | None:
    """npm keeps a login under the registry's address, or under a folder above it."""
    if url.username:
        return _basic(unquote(url.username), unquote(url.password or "").encode())
    while place != "//":
        for key in (place, place.rstrip("/")):
            if token := settings.get(f"{key}:_authToken"):
                return f"Bearer {token}"
            if encoded := settings.get(f"{key}:_auth"):
                return f"Basic {encoded}"
            if user := settings.get(f"{key}:username"):
                return _basic(user, base64.b64decode(settings.get(f"{key}:_password", "")))
        place = place[: place.rindex("/", 0, -1) + 1]
    return None


def _basic(user: str, password: bytes) -> str:
    return "Basic " + base64.b64encode(user.encode() + b":" + password).decode()


def _proxies(settings: dict[str, str], host: str) -> dict[str, str]:
    """urllib itself applies NO_PROXY to whatever this gives."""
    direct = (each.lstrip("*.") for each in settings.get("noproxy", "").replace(",", " ").split())
    if any(not each or f".{host}".endswith(f".{each}") for each in direct):
        return {}
    if proxy := settings.get("https-proxy") or settings.get("proxy"):
        return {"http": proxy, "https": proxy}
    return urllib.request.getproxies()


def _tls_context(settings: dict[str, str], authorities: Sequence[str]) -> ssl.SSLContext:
    context = ssl.create_default_context()
    # Python 3.13 turned this on. It refuses many company CAs that npm and older Pythons accept.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    for path in (*authorities, settings.get("cafile"), os.environ.get("NODE_EXTRA_CA_CERTS")):
        try:
            if path:
                context.load_verify_locations(os.path.expanduser(path))
        except OSError as error:
            raise DownloadError(f"the CA file {path} cannot be read: {error}") from None
    return context
