"""Works out the pip commands that install a project, with what its tests and developers need."""

import re
import shlex
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from onggi.templates.detect.findings import Findings, dig, members, string, table

_FOR_TESTS = ("test", "tests", "testing", "dev", "develop", "development")
_PATTERNS = (
    "requirements-{}.txt",
    "requirements_{}.txt",
    "{}-requirements.txt",
    "{}_requirements.txt",
    "requirements/{}.txt",
)
REQUIREMENTS = (
    "requirements.txt",
    "requirements/base.txt",
    *(pattern.format(name) for name in (*_FOR_TESTS, "local") for pattern in _PATTERNS),
    "tests/requirements.txt",
)
_INSTALL = ".venv/bin/pip install"
_TESTS_READ = 10
_PYTEST_FILES = ("pytest.ini", "conftest.py", "tests/conftest.py", "test/conftest.py")
# A plain requirement is never an option, and has no URL that could hold a login.
_PLAIN_REQUIREMENT = re.compile(r"[A-Za-z0-9][\w .,;<>=!~*'\"\[\]()-]{0,200}", re.ASCII)


def for_tests(names: Iterable[str]) -> list[str]:
    return [name for name in names if name.lower() in _FOR_TESTS]


def steps(found: Findings, folder: Path, project: dict[str, Any]) -> list[tuple[Path, str]]:
    """Gives each command with its source. They are apart, since two files' pins may disagree."""
    files = [name for name in REQUIREMENTS if found.has(folder / name)]
    # The source of a command also says where it runs, so it is never in an inner folder.
    commands = [(folder / name.split("/")[0], f"{_INSTALL} -r {name}") for name in files]
    declared = [found.text(folder / name) for name in files]
    manifest = found.first(folder, "pyproject.toml", "setup.py") or folder / "pyproject.toml"

    extras = _extras(found, folder, project)
    chosen = for_tests(extras)
    declared += [str(extras[name]) for name in chosen]
    if target := _target(found, folder, project, {name: extras[name] for name in chosen}):
        commands.append((manifest, f"{_INSTALL} {target}"))
    groups = table(project.get("dependency-groups"))
    if chosen := for_tests(groups):
        declared.append(str(groups))
        options = "".join(f" --group {name}" for name in chosen)
        commands.append((manifest, f"{_INSTALL} 'pip>=25.1'; {_INSTALL}{options}"))
    if commands and "pytest" not in "".join(declared):
        commands += _undeclared(found, folder, project)
    return commands


def _extras(found: Findings, folder: Path, project: dict[str, Any]) -> dict[str, Any]:
    """setup.py is never run, so its extras are guessed. pip only warns of one that is not there."""
    script = found.text(folder / "setup.py")
    names = re.findall(r"""["'](\w{3,11})["'] ?(?::|\] ?=)""", script)
    guessed = dict.fromkeys(names if "extras_require" in script else (), script)
    configured = found.ini(folder / "setup.cfg").get("options.extras_require", {})
    return guessed | configured | table(dig(project, "project", "optional-dependencies"))


def _target(found: Findings, folder: Path, project: dict[str, Any], extras: dict[str, Any]) -> str:
    editable = "-e " + shlex.quote(f".[{','.join(extras)}]" if extras else ".")
    if found.has(folder / "setup.py"):
        return editable
    if "build-system" in project and ("project" in project or found.has(folder / "setup.cfg")):
        return editable
    if dig(project, "tool", "flit", "metadata"):
        return editable
    if "project" not in project:
        return ""
    # An application often lists what it needs, and is not laid out to be built.
    needed = members(dig(project, "project", "dependencies"))
    needed = [*needed, *(each for listed in extras.values() for each in members(listed))]
    plain = all(_PLAIN_REQUIREMENT.fullmatch(string(each)) for each in needed)
    if found.has(folder / "src") or not plain or len(str(needed)) > 1500:
        return editable
    return shlex.join(needed)


def _undeclared(found: Findings, folder: Path, project: dict[str, Any]) -> list[tuple[Path, str]]:
    """Some projects list their test tools only for tox, or only configure or import them."""
    listed = found.ini(folder / "tox.ini").get("testenv", {}).get("deps", "")
    lines = (line.partition("#")[0].strip() for line in listed.split("\n"))
    needed = [line for line in lines if _PLAIN_REQUIREMENT.fullmatch(line)]
    if "pytest" in "".join(needed):
        return [(folder / "tox.ini", f"{_INSTALL} {shlex.join(needed)}")]
    sign = found.first(folder, *_PYTEST_FILES)
    if dig(project, "tool", "pytest") is not None:
        sign = folder / "pyproject.toml"
    for path in (folder / "setup.cfg", folder / "tox.ini"):
        sign = sign or (path if "pytest" in found.text(path) else None)
    tests = [each for place in ("", "tests/", "test/") for each in folder.glob(f"{place}test*.py")]
    importing = (
        each for each in sorted(tests)[:_TESTS_READ] if "import pytest" in found.text(each)
    )
    sign = sign or next(importing, None)
    return [(folder / sign.relative_to(folder).parts[0], f"{_INSTALL} pytest")] if sign else []
