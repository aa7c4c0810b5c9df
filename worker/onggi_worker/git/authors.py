"""Whose name a commit carries, in a sandbox where everyone works as the same user.

The owner's name is in ~/.gitconfig. Each guest has a file that includes that one and then gives
their own, and GIT_CONFIG_GLOBAL names it to the programs that they start. People are known by their
account's name, which also stands in until they say what git should call them.
"""

import asyncio
import contextlib
import threading
from pathlib import Path

from onggi_common.channel.calls import CallError, Channel
from onggi_common.channel.framing import Message
from onggi_common.trees.git import TreeError, git
from onggi_worker.arguments import optional_text
from onggi_worker.system.environment import in_home

_FOLDER = ".local/state/onggi/authors.v1"
_SHARED = "[include]\npath = ~/.config/git/config\npath = ~/.gitconfig\n"
_FIELDS = ("name", "email")

# Git fails, and does not wait, when another git is writing the same file.
_writing = threading.RLock()


async def set_identity(arguments: Message, _channel: Channel) -> Message:
    """`git_identity` is the owner's call, and `guest_identity` that of the `guest` it names."""
    identity = {field: optional_text(arguments, field) for field in _FIELDS}
    guest = optional_text(arguments, "guest")
    try:
        await asyncio.to_thread(lambda: _write(_of_guest(guest) if guest else _owners(), identity))
    except (TreeError, OSError) as error:
        raise CallError("failed", f"cannot name the author of commits: {error}") from error
    return {}


def variables(guest: str | None) -> dict[str, str]:
    """What to add to the environment of a program that a guest, or else the owner, starts."""
    if not guest:
        return {}
    # On a full disk git then asks who is committing, which is better than the owner's name.
    with contextlib.suppress(TreeError, OSError):
        _of_guest(guest)
    return {"GIT_CONFIG_GLOBAL": str(_path(guest))}


async def note_owner(owner: str | None) -> None:
    """Once the files have changed hands, the last owner's name gives way. A failure can wait."""
    with contextlib.suppress(TreeError, OSError):
        if owner:
            await asyncio.to_thread(_note_owner, owner)


def _note_owner(owner: str) -> None:
    record = Path(in_home(_FOLDER), "owner")
    known = record.read_bytes() if record.is_file() else b""
    if known == owner.encode():
        return
    if known:
        theirs = ("config", f"--file={_of_guest(owner)}", "--get")
        _write(_owners(), {each: git(Path("/"), *theirs, f"user.{each}")[:-1] for each in _FIELDS})
    record.parent.mkdir(parents=True, exist_ok=True)
    record.write_bytes(owner.encode())


def _owners() -> Path:
    return Path(in_home(".gitconfig"))


def _path(guest: str) -> Path:
    return Path(in_home(_FOLDER), guest.encode().hex()[:240])


def _of_guest(guest: str) -> Path:
    with _writing:
        if not (path := _path(guest)).exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            (draft := path.with_suffix(".new")).write_text(_SHARED)
            _write(draft, {"name": guest, "email": guest if "@" in guest else f"{guest}@localhost"})
            draft.replace(path)
    return path


def _write(path: Path, identity: dict[str, str | None]) -> None:
    with _writing:
        for field, value in identity.items():
            if value:
                setting = ("--replace-all", "--", f"user.{field}", value)
                git(Path("/"), "config", f"--file={path}", *setting)
