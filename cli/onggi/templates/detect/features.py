"""Turns a dev container's features into the tools that mise knows, and into system packages."""

import re
from typing import Any

from onggi.templates.detect import tool_versions
from onggi.templates.detect.findings import Findings, dig, is_valid, string

# A feature is known by the last part of its name, whoever publishes it. Its own script never runs.
_SAME_NAME = (
    *("aws-cli", "azure-cli", "bun", "deno", "dotnet", "git-lfs", "github-cli", "go", "gradle"),
    *("helm", "hugo", "java", "jq", "just", "kubectl", "maven", "node", "pnpm", "poetry"),
    *("powershell", "pre-commit", "python", "ripgrep", "ruby", "ruff", "rust", "shellcheck"),
    *("terraform", "uv", "yq", "zig"),
)
_TOOLS = {name: name for name in _SAME_NAME} | {"golang": "go", "kubectl-helm-minikube": "kubectl"}
_PACKAGE_LISTS = ("apt-packages", "apt-get-packages")
_ANY_VERSION = ("", "latest", "lts", "stable", "os-provided", "system", "true")


def look(found: Findings, features: dict[str, Any], source: str) -> dict[str, str]:
    """Gives the tools that are wanted at no particular version, each with its source."""
    unversioned, unknown = [], []
    for reference, options in features.items():
        name = re.split("[:@]", reference.rpartition("/")[2])[0]
        stated = dig(options, "version") if isinstance(options, dict) else options
        version = "" if stated is None else str(stated).strip().lower()
        if version in ("none", "false"):
            continue
        if name in _PACKAGE_LISTS:
            _packages(found, string(dig(options, "packages")), source)
        elif reference.startswith(".") or name not in _TOOLS:
            unknown.append(name)
        else:
            if version not in _ANY_VERSION:
                tool_versions.pin(found, _TOOLS[name], version, source)
            unversioned += [_TOOLS[name], *_companions(name, options)]
    if unknown:
        found.remark(f"Features that mise lacks are left out of {source}: {', '.join(unknown)}")
    return dict.fromkeys(unversioned, source)


def _companions(name: str, options: object) -> list[str]:
    if name == "java":
        wanted = {"maven": dig(options, "installMaven"), "gradle": dig(options, "installGradle")}
        return [tool for tool, flag in wanted.items() if flag in (True, "true")]
    if name == "kubectl-helm-minikube":
        return [tool for tool in ("helm", "minikube") if dig(options, tool) != "none"]
    return []


def _packages(found: Findings, listed: str, source: str) -> None:
    for package in listed.replace(",", " ").split():
        if is_valid(packages=[package]):
            found.packages = found.packages or {}
            found.packages[package] = source
        else:
            found.remark(f"A package in {source} is left out: that is not a package's name.")
