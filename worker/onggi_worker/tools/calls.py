"""The calls of a first boot: `prepare` saves variables, and `install` starts or polls the job."""

import json
from pathlib import Path
from typing import TypeGuard

from onggi_common.channel.calls import CallError, Channel, Handler
from onggi_common.channel.framing import Message
from onggi_common.home.files import replace_privately
from onggi_worker.arguments import is_text
from onggi_worker.system.environment import (
    MIRROR_VARIABLES,
    TEMPLATE_VARIABLES,
    are_variables,
    in_home,
)
from onggi_worker.tools.installation import Installation

_FILES = {"env": TEMPLATE_VARIABLES, "mirrors": MIRROR_VARIABLES}


def tool_handlers() -> dict[str, Handler]:
    jobs: dict[tuple[str, ...], Installation] = {}

    async def install(arguments: Message, _channel: Channel) -> Message:
        tools, packages = arguments.get("tools"), arguments.get("packages", [])
        if not (_are_names(tools) and _are_names(packages)):
            raise CallError("invalid", "tools and packages must be lists of names")
        if (key := (*packages, "", *tools)) not in jobs:
            jobs[key] = Installation(tools, packages)
        return await jobs[key].progress()

    return {"prepare": _prepare, "install": install}


def _are_names(value: object) -> TypeGuard[list[str]]:
    return isinstance(value, list) and all(map(is_text, value))


def _save(path: Path, text: str) -> None:
    # Skip an unchanged file, since a restored home has it already and may have filled its disk.
    if not (path.is_file() and path.read_bytes() == text.encode()):
        path.parent.mkdir(parents=True, exist_ok=True)
        replace_privately(path, text)


async def _prepare(arguments: Message, _channel: Channel) -> Message:
    for field in _FILES:
        if not are_variables(arguments.get(field, {})):
            raise CallError("invalid", f"{field} must map variables' names to text with no NUL")
    try:
        for field, name in _FILES.items():
            _save(Path(in_home(name)), json.dumps(arguments.get(field, {})))
    except OSError as error:
        raise CallError("failed", f"cannot save the variables: {error.strerror}") from error
    return {}
