"""What the other modules need to know of a language, to find its projects in a repository."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from onggi.templates.detect import versions
from onggi.templates.detect.findings import Findings


@dataclass(frozen=True)
class Ecosystem:
    manifests: tuple[str, ...]
    locks: tuple[str, ...]
    propose: Callable[[Findings, Path], None]
    # Whether installing the project in a folder also installs those below it.
    gathers: Callable[[Findings, Path], bool] = lambda found, folder: True


def tool_in_range(
    found: Findings, tool: str, text: str, admits: versions.Range, path: Path, preferred: str = ""
) -> None:
    if tool in found.tools:
        return
    version = versions.choose(tool, text, admits, preferred) if text else None
    if text and not version:
        found.remark(f"No version of {tool} is known to fit the range in {found.name(path)}.")
    found.tool(tool, version or preferred or versions.default(tool), found.name(path))
