"""Proposes Node, the project's package manager at its version, and a frozen install."""

import re
from pathlib import Path
from typing import Any

from onggi.templates.detect import versions
from onggi.templates.detect.findings import LOCK_BYTES, Findings, dig, string
from onggi.templates.detect.installs.ecosystem import Ecosystem, tool_in_range
from onggi.templates.detect.registries import point_at_npms_registry

_LOCKS = {
    "pnpm-lock.yaml": "pnpm",
    "yarn.lock": "yarn",
    "bun.lock": "bun",
    "bun.lockb": "bun",
    "npm-shrinkwrap.json": "npm",
    "package-lock.json": "npm",
}
# These map a lock file's format to a major version that reads it without rewriting it.
_PNPM_FOR_LOCK = {"5.3": "6", "5.4": "7", "6.0": "8", "6.1": "8", "9.0": "10"}
_BERRY_FOR_LOCK = {"4": "2", "5": "3", "6": "3"}
_NEEDS = ("dependencies", "devDependencies", "optionalDependencies", "workspaces")


def _propose(found: Findings, folder: Path) -> None:
    path = folder / "package.json"
    package = found.json(path)
    engine = _wanted(package, "node", "runtime")
    tool_in_range(found, "node", engine, versions.npm_range(engine), path)

    locks = [folder / name for name in _LOCKS if found.has(folder / name)]
    manager, pinned = _declared(found, path, package)
    manager = manager or (_LOCKS[locks[0].name] if locks else _implied(found, folder))
    lock = next((each for each in locks if _LOCKS[each.name] == manager), None)
    if pinned:
        found.tool(manager, pinned, found.name(path))
    wanted = _wanted(package, manager, "packageManager")
    usual = _usual_version(found, folder, manager, lock)
    # Node brings an npm, which is new enough for any range without an upper bound.
    if manager != "npm" or (wanted and not versions.npm_range(wanted)("999.0.0")):
        tool_in_range(found, manager, wanted, versions.npm_range(wanted), lock or path, usual)
    if lock or any(map(package.get, _NEEDS)) or _gathers(found, folder):
        found.step(lock or path, _command(found, folder, manager, pinned or usual, bool(lock)))


def _declared(found: Findings, path: Path, package: dict[str, Any]) -> tuple[str, str]:
    """Gives the package manager that the manifest names, and its exact version if it has one."""
    name, _, version = string(package.get("packageManager")).partition("@")
    name = name or string(dig(package, "devEngines", "packageManager", "name"))
    if name in _LOCKS.values():
        return name, version.partition("+")[0] or string(dig(package, "volta", name))
    if name:
        found.remark(f"The package manager that {found.name(path)} names is not known.")
    return "", ""


def _implied(found: Findings, folder: Path) -> str:
    if found.has(folder / "pnpm-workspace.yaml"):
        return "pnpm"
    return "yarn" if found.has(folder / ".yarnrc.yml") else "npm"


def _wanted(package: dict[str, Any], tool: str, role: str) -> str:
    """Gives the range for working on the package, or else the range for using it."""
    engine = dig(package, "devEngines", role)
    own = dig(engine, "version") if dig(engine, "name") == tool else None
    return string(dig(package, "volta", tool) or own or dig(package, "engines", tool))


def _usual_version(found: Findings, folder: Path, manager: str, lock: Path | None) -> str:
    head = found.text(lock, LOCK_BYTES)[:1000] if lock and manager in ("pnpm", "yarn") else ""
    if manager == "pnpm":
        stated = re.search(r"lockfileVersion: ['\"]?([\d.]+)", head)
        return _PNPM_FOR_LOCK.get(stated[1], "latest") if stated else "10"
    if manager != "yarn":
        return ""
    settings = found.text(folder / ".yarnrc.yml")
    if own := re.search(r"(?m)^yarnPath: .{0,200}yarn-(\d{1,2}\.\d{1,3}\.\d{1,3})\.c?js", settings):
        return own[1]
    if stated := re.search(r"__metadata:\s+version: (\d+)", head):
        return _BERRY_FOR_LOCK.get(stated[1], "4")
    return "4" if settings and not lock else "1"


def _command(found: Findings, folder: Path, manager: str, version: str, locked: bool) -> str:
    if manager == "npm":
        return "npm ci" if locked else "npm install --no-package-lock"
    if manager == "bun":
        return "bun install --frozen-lockfile" if locked else "bun install --no-save"
    variable = "PNPM_CONFIG_REGISTRY" if manager == "pnpm" else "YARN_REGISTRY"
    if manager == "yarn" and versions.numbers(version) >= (2,):
        point_at_npms_registry(found, folder, "YARN_NPM_REGISTRY_SERVER")
        return "yarn install --immutable" if locked else "yarn install"
    point_at_npms_registry(found, folder, variable)
    return f"{manager} install {'--frozen-lockfile' if locked else '--no-lockfile'}"


def _gathers(found: Findings, folder: Path) -> bool:
    listed = found.json(folder / "package.json").get("workspaces")
    return bool(listed) or found.has(folder / "pnpm-workspace.yaml")


NODE = Ecosystem(("package.json",), tuple(_LOCKS), _propose, _gathers)
