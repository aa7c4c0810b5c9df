"""Finds the tools and versions that a project pins, as a template's `dependencies`."""

import re
from collections.abc import Iterator
from pathlib import Path

from onggi.templates.detect import versions
from onggi.templates.detect.findings import Findings, dig, table

_ONE_TOOL = {
    ".python-version": "python",
    ".nvmrc": "node",
    ".node-version": "node",
    ".ruby-version": "ruby",
    ".go-version": "go",
    ".java-version": "java",
    ".bun-version": "bun",
}
_ASDF_NAMES = {"nodejs": "node", "golang": "go"}
_ALIASES = {
    "stable": "latest",
    "lts/gallium": "16",
    "lts/hydrogen": "18",
    "lts/iron": "20",
    "lts/jod": "22",
    "lts/krypton": "24",
}
_OLDEST_JAVA = 11  # mise has no older build of OpenJDK that is still of use.


def look(found: Findings, folder: Path) -> None:
    for tool, version, path in _pins(found, folder):
        pin(found, _ASDF_NAMES.get(tool, tool), version, found.name(path))


def pin(found: Findings, tool: str, version: str, source: str) -> None:
    """Takes a version as the tool's own version manager spells it."""
    version = re.sub(r"^(?:v|ruby-|cpython-)(?=\d)|(?<=\d)\.x(?:\.x)?$", "", version)
    if tool == "java" and (major := java_major(version)):
        # The template's grammar has no place for a vendor, whose patch numbers are its own.
        if major < _OLDEST_JAVA:
            found.remark(f"Java {major} ({source}) is left out: mise has no OpenJDK that old.")
            return
        version = str(major)
    if tool == "node" and version in ("lts", "lts/*"):
        version = versions.default("node")
    if version != "system":
        found.tool(tool, _ALIASES.get(version.lower(), version), source)


def java_major(version: str) -> int | None:
    number = re.search(r"(?:^|[-_])(?:1[._])?([0-9]{1,2})(?![0-9])", version)
    return int(number[1]) if number else None


def rust_channel(found: Findings, folder: Path) -> tuple[str, Path] | None:
    """The file without a suffix holds either one word or the same TOML as the other."""
    if not (path := found.first(folder, "rust-toolchain", "rust-toolchain.toml")):
        return None
    if "[toolchain]" in found.text(path):
        channel = dig(found.toml(path), "toolchain", "channel")
    else:
        channel = next((words[0] for words in _lines(found, path)), None)
    return (str(channel), path) if channel else None


def _pins(found: Findings, folder: Path) -> Iterator[tuple[str, str, Path]]:
    for path in (folder / name for name in ("mise.toml", ".mise.toml", ".config/mise.toml")):
        for tool, pinned in table(found.toml(path).get("tools")).items():
            first = pinned[0] if isinstance(pinned, list) and pinned else pinned
            yield tool, str(dig(first, "version") or first), path
    for tool, *listed in _lines(found, path := folder / ".tool-versions"):
        yield tool, "".join(listed[:1]), path
    rust = rust_channel(found, folder)
    if rust and not rust[0].startswith(("nightly", "beta")):  # rustup itself installs those.
        yield "rust", *rust
    for name, tool in _ONE_TOOL.items():
        for words in _lines(found, folder / name)[:1]:
            yield tool, words[0], folder / name
    for tool, version in found.properties(path := folder / ".sdkmanrc").items():
        if tool in ("java", "maven", "gradle"):
            yield tool, version, path


def _lines(found: Findings, path: Path) -> list[list[str]]:
    lines = found.text(path).split("\n")
    return [words for line in lines if (words := line.partition("#")[0].split())]
