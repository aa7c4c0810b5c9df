"""Reads `devcontainer.json`: its image, features, variables, create commands and ports.

The file is a stranger's. Nothing of it runs on this machine, no variable of the user's is copied,
and a remark names each part that a workspace cannot honour.
"""

import re
import shlex
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

from onggi.templates.detect import features
from onggi.templates.detect.findings import Findings, is_valid, members, string, table

# Says why the server would not take an image, or gives "".
ImageRefusal = Callable[[str], str]

_MOST_BYTES = 64 * 1024  # The parser is slow.
_CREATE_COMMANDS = ("onCreateCommand", "updateContentCommand", "postCreateCommand")
_NO_BUILDS = "Onggi builds no image; publish it, and name it in `image`"
_NOT_DOCKER = "a workspace is no Docker container"
_NOT_HONOURED = {
    "build": _NO_BUILDS,
    "dockerFile": _NO_BUILDS,
    "dockerComposeFile": "list its programs under `packages` and `services`",
    "initializeCommand": "nothing of a repository's runs on your machine",
    "postStartCommand": "put it under `services` or `setup`",
    "postAttachCommand": "put it under `services` or `setup`",
    "hostRequirements": "set `resources`",
    "secrets": "use `onggi secret set`",
    **dict.fromkeys(("mounts", "runArgs", "privileged", "capAdd", "securityOpt"), _NOT_DOCKER),
}
_REFERENCE = re.compile(r"\$\{(\w{1,40})(?::([^:{}]{1,200})(?::([^{}]{0,1000}))?)?\}")
_FOLDERS = ("containerWorkspaceFolder", "localWorkspaceFolder")
_UNKNOWABLE = re.compile(r"\$\{(?:localEnv:|env:|containerEnv:|\w{1,9}Workspace|devcontainerId)")


def look(found: Findings, held_back: Collection[str], refusal: ImageRefusal) -> dict[str, str]:
    """Gives the tools that the file wants at no particular version, each with its source."""
    if not (path := _locate(found)):
        return {}
    source = found.name(path)
    if source in held_back:
        found.remark(f"{source} was not read: it may hold a secret.")
        return {}
    import json5

    settings = found.json(path, _MOST_BYTES, json5.loads)
    for key, kind in (("features", dict), ("containerEnv", dict), ("remoteEnv", dict)):
        if not isinstance(settings.get(key) or kind(), kind):
            found.remark(f"{key} in {source} is left out: it is not an object.")
    _image(found, settings.get("image"), source, refusal)
    for reason in dict.fromkeys(_NOT_HONOURED.values()):
        if keys := [k for k, why in _NOT_HONOURED.items() if why == reason and settings.get(k)]:
            found.remark(f"Left out of {source}: {', '.join(keys)} ({reason}).")
    _variables(
        found, table(settings.get("containerEnv")) | table(settings.get("remoteEnv")), source
    )
    for key in _CREATE_COMMANDS:
        _commands(found, settings.get(key), f"{key} in {source}")
    _ports(found, settings, source)
    return features.look(found, table(settings.get("features")), source)


def _locate(found: Findings) -> Path | None:
    if path := found.first(found.root, ".devcontainer/devcontainer.json", ".devcontainer.json"):
        return path
    folder = found.root / ".devcontainer"
    inner = [] if folder.is_symlink() else sorted(folder.glob("*/devcontainer.json"))
    inner = list(filter(found.has, inner))
    if len(inner) > 1:
        found.remark(f"Of {len(inner)} dev containers, only {found.name(inner[0])} is read.")
    return inner[0] if inner else None


def _image(found: Findings, image: object, source: str, refusal: ImageRefusal) -> None:
    if image is None:
        return
    if not is_valid(image=(name := _with_defaults(string(image).strip()))):
        found.remark(f"The image in {source} is left out: that is not an image's name.")
    elif "alpine" in name:
        found.remark(f"The image in {source} is left out: a workspace needs glibc, not Alpine.")
    elif reason := refusal(name):
        found.remark(f"The image in {source} is left out: {reason}.")
    else:
        found.image = name, source


def _variables(found: Findings, variables: dict[str, Any], source: str) -> None:
    left_out = []
    for name, given in variables.items():
        # Null unsets a variable, and git would fail with VS Code as its editor.
        if given is None or string(given).startswith("code --wait"):
            continue
        text = str(given).lower() if isinstance(given, int | float) else given
        value = _with_defaults(text) if isinstance(text, str) else None
        if value is not None and not _UNKNOWABLE.search(value) and is_valid(env={name: value}):
            found.variables.setdefault(name, (value, source))
        else:
            left_out.append(name)
    if left_out:
        found.remark(
            f"Variables that are reserved or that refer to others are left out of {source}: "
            + ", ".join(left_out)
        )


def _commands(found: Findings, given: object, source: str) -> None:
    """An object's commands would run side by side. Here they take turns."""
    for each in filter(None, given.values() if isinstance(given, dict) else [given]):
        command = _shell_command(each)
        if _UNKNOWABLE.search(_without_folders(command)):
            found.remark(f"{source} is left out: it refers to your machine or to Docker.")
        elif not is_valid(setup=[command]):
            found.remark(f"{source} is left out: it is too long, or is not a command.")
        else:
            found.setup.setdefault(command, source)
            if re.search(r"\bsudo\b", command) and not found.image and found.packages is None:
                found.packages = {}


def _shell_command(given: object) -> str:
    if isinstance(given, list) and all(isinstance(word, str) for word in given):
        return shlex.join(_without_folders(_with_defaults(word)) for word in given)
    command = _REFERENCE.sub(_as_shell_variable, _with_defaults(string(given)))
    # These become variables of the shell, so the folder's name is never read as a command.
    used = [name for name in _FOLDERS if f"${{{name}}}" in command]
    return "".join(f"{name}=$PWD; " for name in used) + command


def _without_folders(text: str) -> str:
    return _REFERENCE.sub(lambda each: "." if each[1] in _FOLDERS else each[0], text)


def _as_shell_variable(reference: re.Match[str]) -> str:
    if reference[1] != "containerEnv" or not (reference[2] or "").isidentifier():
        return reference[0]
    return f"${{{reference[2]}:-{reference[3]}}}" if reference[3] else f"${{{reference[2]}}}"


def _with_defaults(text: str) -> str:
    """Treats each of the user's variables as unset, so only the file's default replaces it."""

    def default(reference: re.Match[str]) -> str:
        is_local = reference[1] in ("localEnv", "env")
        return reference[3] if is_local and reference[3] is not None else reference[0]

    return _REFERENCE.sub(default, text)


def _ports(found: Findings, settings: dict[str, Any], source: str) -> None:
    """A repository may not make this machine listen, so the user is given the command."""
    lists = [settings.get(key) for key in ("forwardPorts", "appPort")]
    given = [port for each in lists for port in members(each) or [each] if port]
    ports, others = [], []
    for each in map(str, [*given, *table(settings.get("portsAttributes"))]):
        port = re.fullmatch(r"(?:(?:localhost|[0-9.]{1,15}):){0,2}([0-9]{1,5})(?:\.0)?", each)
        if port and 0 < int(port[1]) < 2**16:
            ports.append(port[1])
        else:
            others.append(each)
    if ports:
        listed = " ".join(list(dict.fromkeys(ports))[:20])
        found.remark(f"To reach the ports in {source}, run `onggi forward WORKSPACE {listed}`.")
    if others:
        found.remark(f"These are not the workspace's own ports, in {source}: {', '.join(others)}")
