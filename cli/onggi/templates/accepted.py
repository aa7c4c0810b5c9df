"""The proposed templates that the user accepted for a project. They are kept outside its tree."""

import hashlib
import os
from pathlib import Path
from typing import Any

from onggi.state.failures import reported
from onggi.state.json_file import JsonFile
from onggi_common.home.paths import state_directory


def remember(root: Path, text: str, spec: dict[str, Any]) -> None:
    specs = [*(each for each in _load(root)["specs"] if each != spec), spec]
    _file(root).write(text=text, specs=specs)


def latest_text(root: Path) -> str:
    return str(_load(root)["text"])


def latest_spec(root: Path) -> dict[str, Any]:
    return dict(specs[-1]) if (specs := _load(root)["specs"]) else {}


def includes(root: Path, spec: dict[str, Any]) -> bool:
    return spec in _load(root)["specs"]


def carry(old: Path, new: Path) -> None:
    if (record := _load(old))["specs"]:
        _file(new).write(**record)


def _load(root: Path) -> dict[str, Any]:
    with reported():
        return _file(root).read() or {"text": "", "specs": []}


def _file(root: Path) -> JsonFile:
    name = hashlib.sha256(os.fsencode(root.resolve())).hexdigest()
    advice = "It held a proposed template that you had accepted."
    return JsonFile(
        state_directory() / "proposals" / f"{name}.json", advice, {"text": str, "specs": list}
    )
