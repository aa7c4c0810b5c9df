"""Sets the author of commits, in a sandbox where everyone works as the same Unix user.

The owner's name is in ~/.gitconfig. Each guest has a file that includes that one and then sets
their own name, and the programs that they start get it in GIT_CONFIG_GLOBAL. A guest is identified
by their account's name, which also serves as the author until they send a git identity.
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

# Git fails instead of waiting when another git is writing the same file.
_writing = threading.RLock()


async def set_identity(arguments: Message, _channel: Channel) -> Message:
    """Serves `git_identity` for the owner, and `guest_identity` for the `guest` that it names."""
    identity = {field: optional_text(arguments, field) for field in _FIELDS}
    guest = optional_text(arguments, "guest")
    try:
        await asyncio.to_thread(lambda: _write(_of_guest(guest) if guest else _owners(), identity))
    except (TreeError, OSError) as error:
        raise CallError("failed", f"cannot name the author of commits: {error}") from error
    return {}


def variables(guest: str | None) -> dict[str, str]:
    """Returns the variables to add for a program that `guest` starts. None means the owner."""
    if not guest:
        return {}
    # If a full disk prevents this, git asks who is committing, rather than use the owner's name.
    with contextlib.suppress(TreeError, OSError):
        _of_guest(guest)
    return {"GIT_CONFIG_GLOBAL": str(_path(guest))}


async def note_owner(owner: str | None) -> None:
    """Replaces the author if the workspace has a new owner. A failure is retried next time."""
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
