"""Examines a project: its remotes and lock files here, and the rest through the other modules."""

import os
import re
from pathlib import Path

from onggi.state.failures import reported
from onggi.templates.addresses import remote_url
from onggi.templates.detect import python, registries, tool_versions
from onggi.templates.detect.findings import LOCK_BYTES, Findings
from onggi_common.trees.git import git, records
from onggi_schema.templates.limits import MAX_RULES

_MOST_FOLDERS = 100
_NOT_PROJECTS = {"node_modules", "vendor", "venv", "third_party", "examples", "tests", "testdata"}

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


def examine_project(root: Path) -> Findings:
    found = Findings(root)
    folders = _folders(found.root)
    _remotes(found)
    for folder in folders:
        for name, keys in _LOCK_KEYS.items():
            _lock_file(found, folder / name, keys)
    python.look(found, folders)
    registries.look(found, folders)
    tool_versions.look(found)
    return found


def _folders(root: Path) -> list[Path]:
    """Gives the root and the folders right below it, such as `frontend`."""
    with os.scandir(root) as entries:
        names = sorted(each.name for each in entries if each.is_dir(follow_symlinks=False))
    inner = [name for name in names if name[0] != "." and name not in _NOT_PROJECTS]
    return [root, *(root / name for name in inner[:_MOST_FOLDERS])]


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
