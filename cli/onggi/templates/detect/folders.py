"""Picks the folders of a repository that are read, and those among them that are installed."""

import os
import re
from pathlib import Path

from onggi.state.failures import reported
from onggi.templates.detect.findings import Findings
from onggi.templates.detect.installs.ecosystem import Ecosystem
from onggi_common.trees.git import git, records

_MOST_FOLDERS = 100
_NOT_PROJECTS = {"node_modules", "vendor", "venv", "third_party", "examples", "tests", "testdata"}
# A monorepo keeps its projects one level further down, in these.
_SHELVES = {"apps", "crates", "libs", "packages", "projects", "services"}
# The project's own tests do not need these, and an install that fails would hold up the rest.
_ASIDE = {
    *("bench", "benches", "benchmark", "benchmarks", "demo", "demos", "doc", "docs", "example"),
    *(
        "fixtures",
        "fuzz",
        "hack",
        "perf",
        "playground",
        "requirements",
        "sample",
        "samples",
        "script",
    ),
    *("scripts", "test", "tools", "website"),
}


def ignored_paths(root: Path) -> list[str]:
    if not os.path.lexists(root / ".git"):
        return []
    options = ("--others", "--ignored", "--exclude-standard", "--directory", "-z")
    with reported():
        return records(git(root, "ls-files", *options), "\0")


def candidates(found: Findings, here: Path) -> list[Path]:
    """Gives the root, the way down to `here`, and folders such as `frontend` and `apps/web`."""
    way = [each for each in (*reversed(here.parents), here) if each.is_relative_to(found.root)]
    inner = _children(found, found.root)
    inner += [each for shelf in inner if shelf.name in _SHELVES for each in _children(found, shelf)]
    return list(dict.fromkeys([found.root, *filter(found.has, way), *inner[:_MOST_FOLDERS]]))


def projects_among(
    found: Findings, folders: list[Path], here: Path, ecosystem: Ecosystem
) -> list[Path]:
    """A folder inside another project is part of that one, unless it has a lock file of its own."""
    projects: list[Path] = []
    for folder in folders:
        if not found.first(folder, *ecosystem.manifests):
            continue
        is_aside = not _ASIDE.isdisjoint(re.split("[-_]", folder.name.lower()))
        if is_aside and folder != found.root and not here.is_relative_to(folder):
            continue
        if found.first(folder, *ecosystem.locks) or not any(
            folder.is_relative_to(outer) and ecosystem.gathers(found, outer) for outer in projects
        ):
            projects.append(folder)
    return projects


def _children(found: Findings, folder: Path) -> list[Path]:
    try:
        with os.scandir(folder) as entries:
            names = sorted(each.name for each in entries if each.is_dir(follow_symlinks=False))
    except PermissionError:
        return []
    wanted = (folder / name for name in names if name[0] != "." and name not in _NOT_PROJECTS)
    return list(filter(found.has, wanted))
