"""Starts Kimchi for a session of the stock client, which names no command.

Kimchi's config is refreshed at each launch, since the key's placeholder may have changed.
"""

import asyncio
import contextlib
import shutil
import sys
import uuid
from pathlib import Path

from onggi_common.agents import files, lines
from onggi_common.agents.builtin.kimchi import Kimchi
from onggi_common.agents.interface import AgentError, Place
from onggi_common.channel.calls import CallError
from onggi_common.home.files import replace_privately
from onggi_worker.stock import history
from onggi_worker.system import environment

_MISSING = (
    "kimchi is not installed in this workspace, so this is a shell. "
    "The server's operator chooses where it comes from, in ONGGI_KIMCHI_PACKAGE."
)
# The controller waits twice as long for the session.
_NOTING_SECONDS = 10


def launch(name: str, cwd: str, mode: str, yolo: bool, uploaded: bool = False) -> list[str]:
    """Returns the command. `mode` is PTY or ACP; `uploaded` means that a history was uploaded."""
    _restore_empty_folders(Path(cwd, ".git"))
    kimchi, variables = Kimchi(), environment.user_environment()
    if not shutil.which(kimchi.program, path=variables["PATH"]):
        if mode == "ACP":
            raise CallError("failed", _MISSING.replace(", so this is a shell", ""))
        return ["/bin/sh", "-c", 'echo "$0"; exec "${SHELL:-/bin/bash}" -l', _MISSING]
    place = Place(Path(variables["HOME"]), Path(cwd), variables)
    try:
        kimchi.refresh(place, environment.model_endpoint())
    except AgentError as error:
        raise CallError("failed", str(error)) from None
    command = ["env", *(f"{key}={value}" for key, value in kimchi.environment().items())]
    command += [kimchi.program, *(["--mode", "acp"] if mode == "ACP" else [])]
    if uploaded and mode != "ACP" and (path := history.newest(name)):
        command += ["--session", str(_moved_to_sessions(kimchi, place, path))]
    return command + ["--yolo"] * yolo


async def note_upload(cwd: str) -> None:
    """Records the uploaded tree before the agent changes it. We stop waiting for a huge one."""
    program = (sys.executable, "-P", "-m", "onggi_worker.trees.uploads", "note", cwd)
    quiet = asyncio.subprocess.DEVNULL
    noting = await asyncio.create_subprocess_exec(*program, stdin=quiet, stdout=quiet)
    with contextlib.suppress(TimeoutError):
        await asyncio.wait_for(noting.wait(), _NOTING_SECONDS)


def _moved_to_sessions(kimchi: Kimchi, place: Place, upload: Path) -> Path:
    """Moves the conversation into Kimchi's own folder, where a pull looks for it."""
    try:
        (folder := kimchi.sessions_folder(place)).mkdir(parents=True, exist_ok=True)
        header = _header(upload)
        # An earlier upload may have been continued here. A new id keeps this one from hiding it.
        earlier = files.newest_first(folder.glob("*.jsonl"))
        if any(_header(each).get("id") == header.get("id") for each in earlier):
            rest = upload.read_bytes().partition(b"\n")[2]
            replace_privately(upload, lines.encode([header | {"id": str(uuid.uuid4())}]) + rest)
        return upload.rename(folder / upload.name)
    except (AgentError, OSError) as error:
        raise CallError("failed", f"cannot store the conversation: {error}") from None


def _header(path: Path) -> lines.Record:
    with path.open("rb") as file:
        return lines.parse(file.readline(history.MAX_HEADER_BYTES)) or {}


def _restore_empty_folders(git: Path) -> None:
    """Recreates the empty folders that git requires, since the stock client does not send them."""
    with contextlib.suppress(OSError):
        if (git / "HEAD").is_file():
            for name in ("objects", "refs"):
                (git / name).mkdir(exist_ok=True)
