"""Finds the registries of npm, Yarn, pnpm, Cargo and Go in the project's and user's settings."""

import os
import re
from pathlib import Path

from onggi.templates.detect.findings import Findings, dig, members, string
from onggi.templates.detect.package_managers import ask

# This matches a line of .npmrc, .yarnrc or .yarnrc.yml, but none that holds a token.
_REGISTRY = re.compile(
    r"""^([ \t]*)"?(@[\w.-]+:)?(registry|npmRegistryServer)"?[ \t=:]+["']?([^\s"']+)""", re.M
)
_NODE_FILES = (".npmrc", ".yarnrc", ".yarnrc.yml")


def look(found: Findings, folders: list[Path]) -> None:
    for mark, ecosystem in (("package.json", _node), ("Cargo.toml", _cargo), ("go.mod", _go)):
        if projects := [each for each in folders if os.path.lexists(each / mark)]:
            ecosystem(found, projects)


def _node(found: Findings, projects: list[Path]) -> None:
    paths = [folder / name for folder in projects for name in _NODE_FILES]
    own = [_node_file(found, path) for path in paths]
    if any(own):  # The project names its registry, and a variable would override that.
        return
    for name in ("NPM_CONFIG_REGISTRY", "npm_config_registry", "YARN_NPM_REGISTRY_SERVER"):
        if url := os.environ.get(name):
            found.variable(name.upper(), [found.index(url, f"${name}")], f"${name}")
    for path in (Path.home() / name for name in _NODE_FILES):
        name = "YARN_NPM_REGISTRY_SERVER" if path.suffix == ".yml" else "NPM_CONFIG_REGISTRY"
        if name not in found.variables:
            found.variable(name, [_node_file(found, path)], found.name(path))
    if "NPM_CONFIG_REGISTRY" in found.variables:
        return
    source = "npm config get registry"
    if answer := ask(found.root, *source.split()):
        found.variable("NPM_CONFIG_REGISTRY", [found.index(answer[0], source)], source)
    else:
        found.remark("npm is not installed here, so its default registry is not known.")


def point_at_npms_registry(found: Findings, folder: Path, variable: str) -> None:
    """Yarn has a default of its own, and neither it nor a new pnpm reads npm's variable."""
    own = {name: _node_file(found, folder / name) for name in _NODE_FILES}
    if own[".yarnrc"] or own[".yarnrc.yml"]:
        return
    if "NPM_CONFIG_REGISTRY" in found.variables:
        url, source = found.variables["NPM_CONFIG_REGISTRY"]
        found.variable(variable, [url], source)
    else:
        found.variable(variable, [own[".npmrc"]], found.name(folder / ".npmrc"))


def _node_file(found: Findings, path: Path) -> str | None:
    """Notes each registry's host, and gives the one for packages with no scope."""
    main = None
    for indent, scope, key, url in _REGISTRY.findall(found.text(path)):
        clean = found.index(url, found.name(path))
        if not (scope or (indent and key == "npmRegistryServer")):
            main = clean
        elif not path.is_relative_to(found.root):
            found.remark(f"Scopes in {found.name(path)} do not travel: put them in the project's.")
    return main


def _cargo(found: Findings, projects: list[Path]) -> None:
    home = Path(os.environ.get("CARGO_HOME") or Path.home() / ".cargo")
    replaced = False
    for folder in (*(each / ".cargo" for each in projects), home):
        for path in (folder / "config.toml", folder / "config"):
            settings, source = found.toml(path), found.name(path)
            sources = members(settings.get("source"))
            indexes = [dig(each, "registry") for each in sources]
            indexes += [dig(each, "index") for each in members(settings.get("registries"))]
            for url in filter(None, indexes):
                found.index(url, source)
                if folder == home:
                    found.remark(f"{source} does not travel: copy its registries to the project's.")
            replaced |= any(dig(each, "replace-with") for each in sources)
    if not (replaced or _cargo_default(found, home)):
        found.remark("Cargo has fetched nothing here, so its default hosts are not known.")


def _cargo_default(found: Findings, home: Path) -> bool:
    """Cargo tells its hosts only through its cache, where a folder is named for each index."""
    known = False
    for path in sorted(home.glob("registry/index/*/config.json")):
        index, settings = path.parent.name.rpartition("-")[0], found.json(path)
        # A private registry needs a login, and is not the default.
        if (path.parent / ".git").exists() or settings.get("auth-required"):
            continue
        if (files := string(settings.get("dl"))) and found.host(
            f"https://{index}", "Cargo's cache"
        ):
            known = bool(found.host(files, "Cargo's cache")) or known
    return known


def _go(found: Findings, _projects: list[Path]) -> None:
    source = "$GOPROXY" if os.environ.get("GOPROXY") else "go env GOPROXY"
    proxies = os.environ.get("GOPROXY") or "".join(ask(found.root, "go", "env", "GOPROXY"))
    if not proxies:
        found.remark("go is not installed here, so its default proxy is not known.")
        return
    steps = [
        each if each in ("direct", "off") else found.index(_with_scheme(each), source)
        for each in re.split("[,|]", proxies)
    ]
    found.variable("GOPROXY", [",".join(filter(None, steps))], source)
    if (database := ask(found.root, "go", "env", "GOSUMDB")) and database != ["off"]:
        found.host(_with_scheme(database[-1].partition("+")[0]), "go env GOSUMDB")


def _with_scheme(address: str) -> str:
    return address if "://" in address else f"https://{address}"
