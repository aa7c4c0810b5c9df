"""The order of an install: a tool comes after the one that installs or runs it."""

import re

# For each of mise's backends: the tool that it needs, at the version to use if the template has
# none.
_NEEDS = {
    "cargo": "rust@latest",
    "gem": "ruby@latest",
    "go": "go@latest",
    "npm": "node@lts",
    "pipx": "uv@latest",
    "pypi": "uv@latest",
}


def without_version(tool: str) -> str:
    return re.sub(r"(?<=[^:])@[^@/]*$", "", tool)


def in_order(backends: dict[str, str]) -> list[str]:
    """Returns the tools in order of installation, with the tools that they need added.

    `backends` gives mise's full name for each tool, such as `npm:prettier` for `prettier@latest`.
    """
    needs = {tool: _NEEDS.get(backend.partition(":")[0]) for tool, backend in backends.items()}
    first = [tool for tool, need in needs.items() if not need]
    listed = {re.split("[:/]", backends[tool])[-1] for tool in first}
    implied = [need for need in needs.values() if need and without_version(need) not in listed]
    return list(dict.fromkeys([*first, *implied, *backends]))
