"""The proposals that the user accepted for a project, kept outside its tree."""

import hashlib
import os
from pathlib import Path
from typing import Any

from onggi.git.queries import reported
from onggi.state import json_file
from onggi_common.home.paths import state_directory
from onggi_common.trees.state import save_record


def remember(root: Path, text: str, spec: dict[str, Any]) -> None:
    specs = [*(each for each in _load(root)["specs"] if each != spec), spec]
    save_record(_record_path(root), text=text, specs=specs)


def latest_text(root: Path) -> str:
    return str(_load(root)["text"])


def includes(root: Path, spec: dict[str, Any]) -> bool:
    return spec in _load(root)["specs"]


def carry(old: Path, new: Path) -> None:
    if (record := _load(old))["specs"]:
        save_record(_record_path(new), **record)


def _load(root: Path) -> dict[str, Any]:
    consequence = "It held a proposed template that you had accepted."
    with reported():
        record = json_file.load(_record_path(root), {"text": str, "specs": list}, consequence)
    return record or {"text": "", "specs": []}


def _record_path(root: Path) -> Path:
    name = hashlib.sha256(os.fsencode(root.resolve())).hexdigest()
    return state_directory() / "proposals" / f"{name}.json"
