"""Finds the tools and versions that a project pins, as a template's `dependencies`."""

import re
from collections.abc import Iterator

from onggi.templates.detect.findings import Findings, dig

_ONE_TOOL = {
    ".python-version": "python",
    ".nvmrc": "node",
    ".node-version": "node",
    ".ruby-version": "ruby",
    ".go-version": "go",
    "rust-toolchain": "rust",
}
_ASDF_NAMES = {"nodejs": "node", "golang": "go"}


def look(found: Findings) -> None:
    for tool, version, source in _pins(found):
        tool = _ASDF_NAMES.get(tool, tool)
        version = re.sub(r"^(?:v|ruby-)(?=\d)", "", version)
        entry = f"{tool}@{'latest' if version == 'stable' else version}"
        if tool in found.tools or version == "system":
            continue
        from onggi_schema.templates.template import (
            Template,  # slow to load, and many projects pin nothing
        )

        try:
            Template.model_validate({"dependencies": [entry]})
            found.tools[tool] = entry, source
        except ValueError:
            found.remark(
                f"{source} has a version that is not a number or `latest`; it is left out."
            )


def _pins(found: Findings) -> Iterator[tuple[str, str, str]]:
    root = found.root
    for name in ("mise.toml", ".mise.toml"):
        tools = found.toml(root / name).get("tools")
        for tool, pin in tools.items() if isinstance(tools, dict) else ():
            first = pin[0] if isinstance(pin, list) and pin else pin
            yield tool, str(dig(first, "version") or first), name
    for tool, *versions in _lines(found, ".tool-versions"):
        yield tool, "".join(versions[:1]), ".tool-versions"
    if channel := dig(found.toml(root / "rust-toolchain.toml"), "toolchain", "channel"):
        yield "rust", str(channel), "rust-toolchain.toml"
    for name, tool in _ONE_TOOL.items():
        for words in _lines(found, name)[:1]:
            yield tool, words[0], name
    module = {words[0]: words[1] for words in _lines(found, "go.mod") if len(words) > 1}
    if version := module.get("toolchain") or module.get("go"):
        yield "go", version.removeprefix("go"), "go.mod"


def _lines(found: Findings, name: str) -> list[list[str]]:
    lines = found.text(found.root / name).split("\n")
    return [words for line in lines if (words := line.partition("#")[0].split())]
