"""Remembers which workspace each directory was last teleported to, on each server."""

import hashlib
import json
import os
from pathlib import Path

from onggi_common.home.files import replace_privately
from onggi_common.home.paths import state_directory

_FORMAT = 1


def remember(server: str, directory: Path, workspace_id: str) -> None:
    record = _record_path(server, directory)
    record.parent.mkdir(exist_ok=True)
    about = {"workspace": workspace_id, "directory": str(directory.resolve())}
    replace_privately(record, json.dumps({"format": _FORMAT, **about}))


def recall(server: str, directory: Path) -> str | None:
    """The workspace of this directory, or of the nearest one above it in the same repository."""
    for candidate in (directory, *directory.parents):
        if (record := _record_path(server, candidate)).exists():
            return str(json.loads(record.read_bytes())["workspace"])
        if (candidate / ".git").exists():
            break
    return None


def origin(server: str, workspace_id: str) -> Path | None:
    """The directory whose workspace this is; of several, the one that was teleported last."""
    records = (state_directory() / "directories").glob("*.json")
    for record in sorted(records, key=os.path.getmtime, reverse=True):
        about = json.loads(record.read_bytes())
        if about["workspace"] == workspace_id:
            directory = Path(about["directory"])
            if record == _record_path(server, directory) and directory.is_dir():
                return directory
    return None


def _record_path(server: str, directory: Path) -> Path:
    name = hashlib.sha256(os.fsencode(f"{server}\0{directory.resolve()}")).hexdigest()
    return state_directory() / "directories" / f"{name}.json"
