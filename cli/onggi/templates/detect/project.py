"""Examines a project: its remotes and lock files here, and the rest through the other modules."""

import os
import re
from collections.abc import Collection
from pathlib import Path

from onggi.state.failures import reported
from onggi.templates.addresses import remote_url
from onggi.templates.detect import devcontainer, python, registries, tool_versions, versions
from onggi.templates.detect.findings import LOCK_BYTES, Findings
from onggi.templates.detect.folders import candidates, ignored_paths, projects_among
from onggi.templates.detect.installs import ECOSYSTEMS
from onggi_common.trees.git import git, records
from onggi_schema.templates.limits import MAX_RULES

# Lock files are large, and a key before a URL is all that matters in them. Other keys hold links
# to home pages and sponsors.
_LOCK_KEYS = {
    "package-lock.json": "resolved",
    "npm-shrinkwrap.json": "resolved",
    "yarn.lock": "resolved",
    "pnpm-lock.yaml": "tarball|repo",
    "uv.lock": "registry|url|git",
    "poetry.lock": "url",
    "pdm.lock": "url|git",
    "pylock.toml": "index|url",
    "Pipfile.lock": "url|git|file",
    "Cargo.lock": "source",
    "Gemfile.lock": "remote",
}
# Cargo writes `registry+` for its default registry, with an address that it no longer dials.
_AFTER_KEY = (
    r"""["' :=]{1,8}((?:git\+|sparse\+)?(?:https?|ssh|git)://[^\s"',}/]{1,512})([^\s"',}]{0,512})"""
)


def examine_project(
    root: Path,
    here: Path | None = None,
    held_back: Collection[str] = (),
    refusal: devcontainer.ImageRefusal = lambda image: "",
) -> Findings:
    """`here` is the user's folder in the project. `held_back` files may hold a secret."""
    found = Findings(root, ignored_paths(root))
    here = (here or root).resolve()
    folders = candidates(found, here)
    _remotes(found)
    for folder in folders:
        for name, keys in _LOCK_KEYS.items():
            _lock_file(found, folder / name, keys)
    python.look(found, folders)
    registries.look(found, folders)

    # The first to name a tool's version wins: a version file, the dev container, then a manifest.
    projects = {each: projects_among(found, folders, here, each) for each in ECOSYSTEMS}
    for folder in dict.fromkeys([found.root, *(f for each in projects.values() for f in each)]):
        tool_versions.look(found, folder)
    unversioned = devcontainer.look(found, held_back, refusal)
    for ecosystem, own in projects.items():
        for folder in own:
            ecosystem.propose(found, folder)
    for tool, source in unversioned.items():
        found.tool(tool, versions.default(tool), source)
    return found


def _remotes(found: Findings) -> None:
    if os.path.lexists(found.root / ".git"):
        with reported():
            for line in records(git(found.root, "remote", "--verbose")):
                name, _, rest = line.partition("\t")
                found.host(remote_url(rest.partition(" ")[0]), f"git remote {name}")
    modules = found.text(found.root / ".gitmodules")
    for url in re.findall(r'(?m)^[ \t]*url[ \t]*=[ \t]*"?([^\s"]+)', modules):
        found.host(remote_url(url), ".gitmodules")


def _lock_file(found: Findings, path: Path, keys: str) -> None:
    matches = re.finditer(rf"(?:{keys}){_AFTER_KEY}", found.text(path, LOCK_BYTES))
    source = found.name(path)
    urls = {each[1]: each[1] + each[2] for each in matches}
    if len(urls) > MAX_RULES:
        found.remark(f"{source} names {len(urls)} hosts; only the first {MAX_RULES} count.")
    for url in list(urls.values())[:MAX_RULES]:
        found.host(url, source)
