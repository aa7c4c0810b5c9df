"""Finds the package indexes of pip, uv, Poetry and Pipenv.

Settings that do not travel with the tree become variables, so the sandbox uses the same index.
"""

import os
import re
import sys
from pathlib import Path
from urllib.parse import urlsplit

from onggi.templates.detect.findings import Findings, dig, members, user_config
from onggi.templates.detect.package_managers import ask

_MARKS = ("pyproject.toml", "setup.py", "setup.cfg", "Pipfile", "uv.lock", "poetry.lock")
_PIP_OPTIONS = ("index-url", "extra-index-url", "find-links", "trusted-host")
_UV_VARIABLES = ("UV_DEFAULT_INDEX", "UV_INDEX_URL", "UV_INDEX", "UV_EXTRA_INDEX_URL")
_OPTION = re.compile(r"(-i|--index-url|--extra-index-url|-f|--find-links)[ \t=]*[\"']?([^\s\"']+)")
_URL = re.compile(r"(?:https?|ssh)://[^\s\"']+")
_ASK_PIP = (
    "from pip._internal.models.index import PyPI as i; print(i.simple_url, i.file_storage_domain)"
)


def look(found: Findings, folders: list[Path]) -> None:
    requirements = [path for folder in folders for path in _requirement_files(folder)]
    projects = [each for each in folders if any(os.path.lexists(each / name) for name in _MARKS)]
    if not (requirements or projects):
        return
    replaced = [_requirements(found, path) for path in requirements]
    replaced += [_project(found, folder) for folder in projects]
    # Poetry reads none of pip's settings, and so still needs the default index.
    poetry = any(uses_poetry(found, folder) for folder in projects)
    replaced += [_pip_settings(found) and not poetry, _uv_settings(found)]
    _default_index(found, any(replaced))


def uses_poetry(found: Findings, folder: Path) -> bool:
    settings = dig(found.toml(folder / "pyproject.toml"), "tool", "poetry")
    return found.has(folder / "poetry.lock") or settings is not None


def _requirement_files(folder: Path) -> list[Path]:
    inner = [] if (folder / "requirements").is_symlink() else folder.glob("requirements/*.txt")
    return sorted([*folder.glob("*requirements*.txt"), *inner])[:20]


def _requirements(found: Findings, path: Path) -> bool:
    """Tells whether the file replaces the default index. The functions below tell the same."""
    replaced = False
    for line in found.text(path).replace("\\\n", "").split("\n"):
        line = re.split(r"(?:^|\s)#", line)[0].strip()
        if (option := _OPTION.match(line)) and "://" in option[2]:
            found.index(option[2], found.name(path))
            replaced |= option[1] in ("-i", "--index-url")
        elif url := _URL.search(line):
            found.host(url[0], found.name(path))
    return replaced


def _project(found: Findings, folder: Path) -> bool:
    project, name = found.toml(folder / "pyproject.toml"), found.name(folder / "pyproject.toml")
    sources = members(dig(project, "tool", "poetry", "source"))
    pipenv = members(found.toml(folder / "Pipfile").get("source"))
    for entries, source in ((sources, name), (pipenv, found.name(folder / "Pipfile"))):
        for url in filter(None, (dig(each, "url") for each in entries)):
            found.index(url, source)
    for each in members(dig(project, "tool", "uv", "sources")):
        found.host(dig(each, "git") or dig(each, "url"), name)
    for each in members(dig(project, "project", "dependencies")):
        if url := _URL.search(str(each)):
            found.host(url[0], name)
    uv_file = folder / "uv.toml"
    defaults = [
        _uv_indexes(found, dig(project, "tool", "uv"), name)[0],
        _uv_indexes(found, found.toml(uv_file), found.name(uv_file))[0],
    ]
    # Poetry drops the default index for a primary source, unless a source with no URL names it.
    primary = any(dig(each, "priority") in (None, "primary", "default") for each in sources)
    return any(defaults) or (primary and all(dig(each, "url") for each in sources))


def _uv_indexes(found: Findings, table: object, source: str) -> tuple[str | None, list[str | None]]:
    """Gives the index that replaces the default one, and the extra ones."""
    indexes = members(dig(table, "index"))
    main = [dig(each, "url") for each in indexes if dig(each, "default")]
    main += [dig(table, "index-url"), dig(table, "pip", "index-url")]
    extra = [dig(each, "url") for each in indexes if not dig(each, "default")]
    extra += members(dig(table, "extra-index-url")) + members(dig(table, "pip", "extra-index-url"))
    default = next(filter(None, main), None)
    return default and found.index(default, source), [found.index(e, source) for e in extra if e]


def _uv_settings(found: Findings) -> bool:
    for name in _UV_VARIABLES:
        urls = [re.sub(r"^[\w-]+=", "", each) for each in os.environ.get(name, "").split()]
        found.variable(name, [found.index(url, f"${name}") for url in urls], f"${name}")
    path = user_config() / "uv/uv.toml"
    default, extra = _uv_indexes(found, found.toml(path), found.name(path))
    if "UV_INDEX_URL" not in found.variables:
        found.variable("UV_DEFAULT_INDEX", [default], found.name(path))
    found.variable("UV_INDEX", extra, found.name(path))
    # pip reads none of these, and still needs its own index unless the project uses uv.
    uses_uv = os.path.lexists(found.root / "uv.lock")
    return uses_uv and not found.variables.keys().isdisjoint(_UV_VARIABLES[:2])


def _pip_settings(found: Findings) -> bool:
    settings: dict[str, tuple[str, str]] = {}
    files = {found.name(path): found.ini(path) for path in _pip_files()}
    for section in ("global", "install"):
        for source, sections in files.items():
            for key, value in sections.get(section, {}).items():
                settings[key.replace("_", "-").removeprefix("--")] = value, source
    for option in _PIP_OPTIONS:
        name = "PIP_" + option.upper().replace("-", "_")
        value, source = settings.get(option, ("", ""))
        if os.environ.get(name):
            value, source = os.environ[name], f"${name}"
        if option == "trusted-host":
            used = {each for entry in found.hosts for each in (entry, entry.rpartition(":")[0])}
            found.variable(name, [host for host in value.split() if host in used], source)
        else:
            urls = [each for each in value.split() if "://" in each]
            found.variable(name, [found.index(url, source) for url in urls], source)
    return "PIP_INDEX_URL" in found.variables


def _pip_files() -> list[Path]:
    """Gives pip's config files in its own order, in which a later file wins."""
    named = os.environ.get("PIP_CONFIG_FILE")
    if named == os.devnull:
        return []
    files = [Path("/etc/xdg/pip/pip.conf"), Path("/etc/pip.conf")]
    if not (named and os.path.exists(named)):
        files += [Path.home() / ".pip/pip.conf", user_config() / "pip/pip.conf"]
        files += [Path.home() / "Library/Application Support/pip/pip.conf"]
    if environment := os.environ.get("VIRTUAL_ENV"):
        files.append(Path(environment, "pip.conf"))
    return [*files, Path(named).absolute()] if named else files


def _default_index(found: Findings, replaced: bool) -> None:
    answers = (ask(found.root, each, "-Ic", _ASK_PIP) for each in (sys.executable, "python3"))
    match next(filter(None, answers), []):
        # Its files are on a second host, which settings that name it outright need too.
        case [index, files] if not replaced or f"{urlsplit(index).hostname}:443" in found.hosts:
            found.host(index, "pip's default index")
            found.host(f"https://{files}", "pip's default index")
        case [] if not replaced:
            found.remark("pip is not installed here, so its default index is not known.")
