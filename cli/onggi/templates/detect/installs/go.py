"""Proposes Go, and downloading a module's requirements."""

from pathlib import Path

from onggi.templates.detect.findings import Findings
from onggi.templates.detect.installs.ecosystem import Ecosystem
from onggi.templates.detect.versions import numbers

# Before this release, the `go` line chose only the language's version, and no toolchain.
_FIRST_BINDING = (1, 21)


def _propose(found: Findings, folder: Path) -> None:
    path = found.first(folder, "go.work") or folder / "go.mod"
    lines = (line.partition("//")[0].split() for line in found.text(path).split("\n"))
    stated = {words[0]: words[1].removeprefix("go") for words in lines if len(words) == 2}
    version = max(stated.get("toolchain", ""), stated.get("go", ""), key=numbers)
    found.tool("go", version if numbers(version) >= _FIRST_BINDING else "latest", found.name(path))
    if not found.has(folder / "vendor/modules.txt"):
        found.step(path, "go mod download")


def _gathers(found: Findings, folder: Path) -> bool:
    return found.has(folder / "go.work")


GO = Ecosystem(("go.mod", "go.work"), (), _propose, _gathers)
