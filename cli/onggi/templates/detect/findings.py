"""Collects what a project's template should hold, and reads its files within size limits."""

import configparser
import json
import os
import shlex
import stat
import tomllib
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from onggi.templates.addresses import EgressAddress, address_of

SETTINGS_BYTES = 256 * 1024
LOCK_BYTES = 32 * 2**20
_TOTAL_BYTES = 128 * 2**20


class Findings:
    """Each entry keeps the name of the first place that gave it."""

    def __init__(self, root: Path, ignored: Iterable[str] = ()) -> None:
        self.root = root.resolve()
        self._ignored = {self.root / each for each in ignored}
        self.hosts: dict[str, str] = {}
        self.variables: dict[str, tuple[str, str]] = {}
        self.tools: dict[str, tuple[str, str]] = {}
        self.image: tuple[str, str] | None = None
        self.packages: dict[str, str] | None = None
        self.install: dict[str, str] = {}
        self.setup: dict[str, str] = {}
        self.remarks: list[str] = []
        self.asked: set[str] = set()  # the user's slow programs, which are run only once
        self._texts: dict[Path, str] = {}
        self._budget = _TOTAL_BYTES

    def is_empty(self) -> bool:
        parts = (self.hosts, self.tools, self.variables, self.image, self.install, self.setup)
        return not any(parts) and self.packages is None

    def remark(self, text: str) -> None:
        if text not in self.remarks:
            self.remarks.append(text)

    def host(self, url: object, source: str) -> EgressAddress | None:
        address = address_of(url) if isinstance(url, str) else None
        if address:
            self.hosts.setdefault(address.entry, source)
        return address

    def index(self, url: object, source: str) -> str | None:
        """Notes a package index's host, and gives its URL if that is safe to put in a template."""
        if not (address := self.host(url, source)):
            self.remark(f"An index in {source} is left out: its URL is malformed or local.")
            return None
        if not address.url:
            self.remark(f"The URL in {source} may hold a token, so only its host is here.")
        elif address.has_login:
            self.remark(f"The login in {source} is left out. `onggi secret set` can supply it.")
        return address.url

    def variable(self, name: str, values: Iterable[str | None], source: str) -> None:
        if value := " ".join(filter(None, values)):
            self.variables.setdefault(name, (value, source))

    def tool(self, name: str, version: str, source: str) -> None:
        if name in self.tools:
            return
        if is_valid(dependencies=[entry := f"{name}@{version}"]):
            self.tools[name] = entry, source
        else:
            self.remark(f"{source} has a version that is not a number or `latest`; it is left out.")

    def step(self, path: Path, command: str) -> None:
        """Adds an `install` command. It runs beside `path`, the file that calls for it."""
        if path.parent != self.root:
            # With `./`, a folder's name is neither an option nor looked up in CDPATH.
            command = f"cd {shlex.quote(f'./{self.name(path.parent)}')}; {command}"
        if is_valid(install=[command]):
            self.install.setdefault(command, self.name(path))
        else:
            self.remark(f"The command for {self.name(path)} does not fit in a template.")

    def has(self, path: Path) -> bool:
        """Tells whether the workspace will have this file. What git ignores stays here."""
        return os.path.lexists(path) and self._ignored.isdisjoint((path, *path.parents))

    def first(self, folder: Path, *names: str) -> Path | None:
        return next((folder / name for name in names if self.has(folder / name)), None)

    def name(self, path: Path) -> str:
        if path.is_relative_to(self.root):
            return str(path.relative_to(self.root))
        return f"~/{path.relative_to(Path.home())}" if Path.home() in path.parents else str(path)

    def text(self, path: Path, limit: int = SETTINGS_BYTES) -> str:
        """Gives empty text for a missing file. An unreadable one also gets a remark."""
        if path not in self._texts:
            self._texts[path] = self._read(path, limit)
        return self._texts[path]

    def _read(self, path: Path, limit: int) -> str:
        if not os.path.lexists(path):
            return ""
        try:
            if path.is_relative_to(self.root) and Path(os.path.realpath(path)) != path:
                problem = "it is behind a link"  # which could lead to a file of secrets
            elif not stat.S_ISREG((status := path.stat()).st_mode):
                problem = "it is not a regular file"
            elif status.st_size > min(limit, self._budget):
                problem = "it is too large"
            else:
                self._budget -= status.st_size
                with path.open(encoding="utf-8-sig", errors="replace") as file:
                    if "\0" not in (text := file.read(status.st_size)):
                        return text
                problem = "it is not UTF-8 text"
        except (FileNotFoundError, NotADirectoryError):
            return ""
        except OSError as error:
            problem = str(error.strerror)
        self._passed_over(path, problem)
        return ""

    def toml(self, path: Path) -> dict[str, Any]:
        text = self.text(path)
        try:
            # The parser takes quadratic time over a dotted key.
            if all(line.count(".") < 200 for line in text.split("\n")):
                return tomllib.loads(text)
            self._passed_over(path, "a line is too long")
        except (ValueError, RecursionError):
            self._passed_over(path, "it is not valid TOML")
        return {}

    def json(
        self, path: Path, limit: int = SETTINGS_BYTES, parse: Callable[[str], object] = json.loads
    ) -> dict[str, Any]:
        if not (text := self.text(path, limit)).strip():
            return {}
        try:
            if isinstance(value := parse(text), dict):
                return value
            self._passed_over(path, "it is not a JSON object")
        except ValueError as error:
            self._passed_over(
                path, f"it is not valid JSON ({str(error).replace('<string>:', 'line ')})"
            )
        except RecursionError:
            self._passed_over(path, "it is nested too deeply")
        return {}

    def ini(self, path: Path) -> dict[str, dict[str, str]]:
        parser = configparser.RawConfigParser(strict=False)
        try:
            parser.read_string(self.text(path))
        except (configparser.Error, AttributeError):
            self._passed_over(path, "it is not a valid settings file")
            return {}
        return {name: dict(parser[name]) for name in parser.sections()}

    def properties(self, path: Path) -> dict[str, str]:
        """Reads `name=value` lines, as in Java's files of properties."""
        lines = (line.replace("\\:", ":").partition("=") for line in self.text(path).split("\n"))
        return {name.strip(): value.strip() for name, _, value in lines}

    def _passed_over(self, path: Path, problem: str) -> None:
        self.remark(f"{self.name(path)} was not read: {problem}.")


def is_valid(**sections: object) -> bool:
    """Tells whether the template's grammar takes these sections."""
    # This is slow to load, and many folders give nothing to check.
    from onggi_schema.templates.template import Template

    try:
        Template.model_validate(sections)
    except ValueError:
        return False
    return True


def dig(value: object, *keys: str) -> Any:
    """Gives what nested tables hold under the keys, or None."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def members(value: object) -> list[Any]:
    if isinstance(value, dict):
        return list(value.values())
    return value if isinstance(value, list) else []


def table(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def string(value: object) -> str:
    return value if isinstance(value, str) else ""


def user_config() -> Path:
    return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
