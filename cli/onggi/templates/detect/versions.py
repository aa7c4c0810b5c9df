"""Chooses one version of a tool from a range, since a template's `dependencies` take no range."""

import re
from collections.abc import Callable

_LONGEST_RANGE = 200
# These are the lines of releases to try, best first. The first is for a project that names none.
_LINES = {
    "node": ("24", "22", "26", "20", "18", "16", "14", "12"),
    "python": ("3.12", "3.11", "3.13", "3.14", "3.15", "3.10", "3.9", "3.8"),
    "ruby": ("3.4", "3.3", "3.2", "4.0", "3.1", "3.0", "2.7"),
    "java": ("21",),
}
# A system's own Python is one of these. The first is that of Onggi's image.
_SYSTEM_PYTHONS = ("3.11.2", "3.12.3", "3.13.5", "3.14.0")

Range = Callable[[str], bool]


def default(tool: str) -> str:
    return _LINES.get(tool, ("latest",))[0]


def choose(tool: str, text: str, admits: Range, preferred: str = "") -> str | None:
    """Gives a line whose newest release is in the range, or else a version that the range names."""
    named = sorted(set(re.findall(r"\d+(?:\.\d+){0,2}", text[:_LONGEST_RANGE])), key=numbers)[::-1]
    lines = [preferred] if preferred else []
    lines += _LINES.get(tool) or ["latest"]
    lines += [".".join(each.split(".")[:count]) for count in (1, 2) for each in named]
    for line in lines:
        newest = [*([] if line == "latest" else line.split(".")), "999", "999", "999"][:3]
        if admits(".".join(newest)):
            return line
    exact = (".".join([*each.split("."), "0", "0"][:3]) for each in named)
    return next(filter(admits, exact), None)


def suits_any_system(admits: Range) -> bool:
    return all(map(admits, _SYSTEM_PYTHONS))


def numbers(version: str) -> tuple[int, ...]:
    return tuple(int(each) for each in re.findall(r"[0-9]{1,6}", version)[:3])


def npm_range(text: str) -> Range:
    from nodesemver import satisfies

    def admits(version: str) -> bool:
        try:
            return len(text) <= _LONGEST_RANGE and bool(satisfies(version, text, loose=True))
        except ValueError:
            return False

    return admits


def python_range(text: str) -> Range:
    """Reads PEP 440, or Poetry's carets and tildes, which mean what npm's do."""
    from packaging.specifiers import SpecifierSet

    if len(text) <= _LONGEST_RANGE:
        try:
            return SpecifierSet(text).contains
        except ValueError:
            pass
    return npm_range(text.replace(",", " "))


def ruby_range(text: str) -> Range:
    """RubyGems' `~>` is PEP 440's `~=`, and a bare version is an exact one."""
    return python_range(re.sub(r"(^|,) ?(?:= ?)?(?=\d)", r"\1==", text.replace("~>", "~=")))
