"""The calls on runs. Each takes the run's `id`, and refuses an unknown one with `missing`.

Call        Other arguments        Result
start_run   see `Options.parse`    state; for a known id, nothing is changed
resume_run  see `Options.resumed`  state; refused with `exists` while the run is running
cancel_run                         state, once the run has ended
read_run    offset, waitSeconds    {state, events, next}
run_patch                          {lacks}, then the patch's bytes, then b""

`state` is {status, reason, turns, tokens, exitCode, conversation, startedAt, finishedAt, events}.
Its times are seconds since the epoch, and its `events` is a count. `lacks` names the work that the
patch does not hold, and is empty if there is none.
"""

import asyncio
import contextlib
import json
import re
import signal
import tempfile
import time
from dataclasses import replace
from typing import IO

from onggi_common.channel.calls import CallError, Channel, Handler
from onggi_common.channel.framing import Message
from onggi_worker.arguments import amount, text
from onggi_worker.git import logins
from onggi_worker.runs.folder import Folder
from onggi_worker.runs.launcher import CANCEL, current_state, launch, signal_runner
from onggi_worker.runs.log import shortened
from onggi_worker.runs.options import Options
from onggi_worker.runs.plumbing import ChangesError

_MAX_WAIT_SECONDS, _CANCEL_SECONDS, _POLL_SECONDS = 30, 10, 0.1
_CHUNK_BYTES = 2**18
_NAMED, _NAME_CHARACTERS = 8, 120


def run_handlers() -> dict[str, Handler]:
    return {
        "start_run": _start,
        "resume_run": _resume,
        "cancel_run": _cancel,
        "read_run": _read,
        "run_patch": _patch,
    }


async def _start(arguments: Message, _channel: Channel) -> Message:
    folder = Folder.of(_run_id(arguments))
    if not folder.path.exists():
        options = Options.parse(arguments)
        try:
            folder.create(options)
        except OSError as error:
            raise CallError("failed", f"cannot start the run: {error.strerror}") from error
        logins.notice_remotes()
        with folder.locked() as lock:
            assert lock is not None
            launch(folder, lock)
    return _state(folder)


async def _resume(arguments: Message, _channel: Channel) -> Message:
    folder = _find(arguments)
    state = replace(current_state(folder), status="running", reason=None, finished_at=None)
    with folder.locked() as lock:
        if lock is None:
            raise CallError("exists", "the run is still running")
        try:
            folder.save_options(folder.options().resumed(arguments))
            folder.log.append(state.turns, {"type": "status", "status": "running", "reason": None})
        except OSError as error:
            raise CallError("failed", f"cannot resume the run: {error.strerror}") from error
        folder.patch.unlink(missing_ok=True)
        folder.save(state)
        logins.notice_remotes()
        launch(folder, lock)
    return _state(folder)


async def _cancel(arguments: Message, _channel: Channel) -> Message:
    folder = _find(arguments)
    deadline = time.monotonic() + _CANCEL_SECONDS
    while (state := _state(folder))["status"] == "running" and time.monotonic() < deadline:
        signal_runner(folder, CANCEL, signal.SIGCONT)
        await asyncio.sleep(_POLL_SECONDS)
    return state


async def _read(arguments: Message, _channel: Channel) -> Message:
    folder, offset = _find(arguments), int(amount(arguments, "offset", least=0) or 0)
    seconds = min(amount(arguments, "waitSeconds", least=0) or 0, _MAX_WAIT_SECONDS)
    deadline = time.monotonic() + seconds
    while True:
        state = _state(folder)
        if state["status"] != "running" or state["events"] > offset or time.monotonic() >= deadline:
            events = folder.log.read(offset)[: max(0, state["events"] - offset)]
            return {"state": state, "events": events, "next": offset + len(events)}
        await asyncio.sleep(_POLL_SECONDS)


async def _patch(arguments: Message, channel: Channel) -> None:
    try:
        file, lacks = await asyncio.to_thread(_open_patch, _find(arguments))
    except (ChangesError, OSError) as error:
        raise CallError("failed", f"cannot make the run's patch: {error}") from error
    with file:
        await channel.reply({"lacks": _listed(lacks)})
        while chunk := file.read(_CHUNK_BYTES):
            await channel.send(chunk)
        await channel.send(b"")


def _open_patch(folder: Folder) -> tuple[IO[bytes], list[str]]:
    from onggi_worker.runs.changes import Changes  # It is slow to import, and not needed at boot.

    with contextlib.suppress(FileNotFoundError):
        lacks = json.loads(folder.lacks.read_bytes()) if folder.lacks.exists() else []
        return folder.patch.open("rb"), lacks
    with contextlib.ExitStack() as on_failure:
        file = on_failure.enter_context(tempfile.TemporaryFile(dir=folder.path))
        lacks = Changes(folder.path).write_patch(file)
        file.seek(0)
        on_failure.pop_all()
    return file, lacks


def _listed(lacks: list[str]) -> str:
    named = ", ".join(shortened(each, _NAME_CHARACTERS) for each in lacks[:_NAMED])
    return f"{named} and {len(lacks) - _NAMED} more" if len(lacks) > _NAMED else named


def _run_id(arguments: Message) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}", id := text(arguments, "id")):
        raise CallError("invalid", "a run's id is 1 to 64 letters, digits, - or _")
    return id


def _find(arguments: Message) -> Folder:
    if not (folder := Folder.of(_run_id(arguments))).path.exists():
        raise CallError("missing", f"this workspace has no run {folder.id}")
    return folder


def _state(folder: Folder) -> Message:
    state = current_state(folder)
    return {
        "status": state.status,
        "reason": state.reason,
        "turns": state.turns,
        "tokens": state.tokens,
        "exitCode": state.exit_code,
        "conversation": state.conversation,
        "startedAt": state.started_at,
        "finishedAt": state.finished_at,
        "events": len(folder.log),
    }
