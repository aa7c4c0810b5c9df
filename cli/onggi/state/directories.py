"""Remembers which workspaces each directory was teleported to, on each server."""

import hashlib
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from onggi.state import places
from onggi.state.failures import reported
from onggi.state.json_file import JsonFile
from onggi_common.home.paths import state_directory

_MOST_WORKSPACES = 10


def remember(server: str, directory: Path, workspace_id: str) -> None:
    _put_first(server, directory, [workspace_id])


def recall_all(server: str, directory: Path) -> list[str]:
    """Gives the workspaces of this directory, newest first.

    If it has none, those of the nearest directory above it in the same repository count.
    """
    for candidate in (directory, *directory.parents):
        if record := _load(_record_path(server, candidate)):
            if "server" not in record:  # An older record lacks the server, which `carry` needs.
                _put_first(server, candidate, [])
            return _workspaces(record)
        if (candidate / ".git").exists():
            directory = candidate
            break
    with reported():
        left = (Path(each) for each in places.originals(directory) if not os.path.exists(each))
    return [each for path in left for each in _workspaces(_load(_record_path(server, path)))]


def origin(server: str, workspace_id: str) -> Path | None:
    """Gives the directory that was teleported to this workspace, or the latest of several."""
    for path, record in _records():
        if record["workspace"] == workspace_id:
            directory = Path(record["directory"])
            if path == _record_path(server, directory) and directory.is_dir():
                return directory
    return None


def sent_to(workspace_id: str) -> list[str]:
    """Gives every directory that has been teleported to this workspace."""
    return [each["directory"] for _, each in _records() if workspace_id in _workspaces(each)]


def forget(workspace_id: str) -> None:
    for path, record in _records():
        if workspace_id in (known := _workspaces(record)):
            _save(path, record, [each for each in known if each != workspace_id])


def carry(moved: Callable[[str], str | None], *, vacated: bool) -> None:
    """Copies the records to their new paths, and removes the old ones if the path is vacated.

    A new clone at the old path keeps them, since the user still means the same workspace.
    """
    for path, record in list(_records()):
        if "server" in record and (directory := moved(record["directory"])):
            _put_first(record["server"], Path(directory), _workspaces(record))
            if vacated:
                path.unlink(missing_ok=True)


def _put_first(server: str, directory: Path, workspaces: list[str]) -> None:
    path = _record_path(server, directory)
    known = list(dict.fromkeys([*workspaces, *_workspaces(_load(path))]))
    _save(path, {"directory": str(directory.resolve()), "server": server}, known)


def _workspaces(record: dict[str, Any]) -> list[str]:
    return [record["workspace"], *record.get("earlier", ())] if record else []


def _save(path: Path, record: dict[str, Any], workspaces: list[str]) -> None:
    if workspaces:
        last, *earlier = workspaces[:_MOST_WORKSPACES]
        _file(path).write(**record | {"workspace": last, "earlier": earlier})
    else:
        path.unlink(missing_ok=True)


def _records() -> Iterator[tuple[Path, dict[str, Any]]]:
    # This import is lazy, since most commands need only one record.
    from onggi_common.agents.files import newest_first

    paths = newest_first(_folder().glob("*.json"))
    return ((path, record) for path in paths if (record := _load(path)))


def _load(path: Path) -> dict[str, Any]:
    with reported():
        return _file(path).read()


def _file(path: Path) -> JsonFile:
    advice = "It named a directory's workspace, so name that yourself: `onggi pull REF`."
    return JsonFile(path, advice, {"workspace": str, "directory": str})


def _record_path(server: str, directory: Path) -> Path:
    name = hashlib.sha256(os.fsencode(f"{server}\0{directory.resolve()}")).hexdigest()
    return _folder() / f"{name}.json"


def _folder() -> Path:
    return state_directory() / "directories"
