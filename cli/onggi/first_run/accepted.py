"""The proposals that the user accepted for a project, kept outside its tree."""

import hashlib
import json
import os
from pathlib import Path
from typing import Any

from onggi_common.home.files import replace_privately
from onggi_common.home.paths import state_directory

_FORMAT = 1


def remember(root: Path, text: str, spec: dict[str, Any]) -> None:
    record = _record_path(root)
    record.parent.mkdir(exist_ok=True)
    specs = [*(each for each in _load(root)["specs"] if each != spec), spec]
    replace_privately(record, json.dumps({"format": _FORMAT, "text": text, "specs": specs}))


def latest_text(root: Path) -> str:
    return str(_load(root)["text"])


def includes(root: Path, spec: dict[str, Any]) -> bool:
    return spec in _load(root)["specs"]


def _load(root: Path) -> Any:
    record = _record_path(root)
    return json.loads(record.read_bytes()) if record.exists() else {"text": "", "specs": []}


def _record_path(root: Path) -> Path:
    name = hashlib.sha256(os.fsencode(root.resolve())).hexdigest()
    return state_directory() / "proposals" / f"{name}.json"
