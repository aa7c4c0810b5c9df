"""What a teleport that was killed outright leaves behind, for the next one to remove.

Each such thing has a file that its teleport keeps locked. The kernel lets go however the process
ends, so a lock that can be had belongs to no teleport that is still going.
"""

import contextlib
import fcntl
import hashlib
import os
import shutil
import tempfile
import uuid
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from onggi.errors import ApiError
from onggi_common.home.files import flush
from onggi_common.home.paths import state_directory

if TYPE_CHECKING:
    from onggi.api.client import Client

_PREFIX, _LOCK = "onggi-pack-", "lock"
_REFUSALS = (403, 404, 409)  # it is another's by now, or gone, or in use


@contextlib.contextmanager
def pack_folder() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix=_PREFIX) as folder, _held(Path(folder, _LOCK)):
        yield Path(folder)


def remove_pack_folders() -> None:
    for folder in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*"):
        # Other users share the temporary folder.
        with contextlib.suppress(OSError):
            if folder.lstat().st_uid == os.getuid():
                for _ in _abandoned([folder / _LOCK]):
                    shutil.rmtree(folder)


@contextlib.contextmanager
def workspace_id(client: "Client") -> Iterator[str]:
    """For a workspace that is made and filled inside the block."""
    (marks := _marks(client)).mkdir(parents=True, exist_ok=True)
    with _held(mark := marks / str(uuid.uuid4())):
        try:
            yield mark.name
        finally:
            _forget(mark)


def remove_workspaces(client: "Client") -> None:
    """The server refuses for one that anybody has used since."""
    for mark in _abandoned(_marks(client).glob("????????-*")):
        try:
            client.delete(mark.name, only_unused=True, wait=False)
        except ApiError as error:
            if error.status not in _REFUSALS:
                continue  # the next teleport asks again
        mark.unlink(missing_ok=True)


def keep_workspace(client: "Client", wanted: str) -> None:
    """The user has chosen to fill this one after all."""
    _forget(_marks(client) / wanted)


def _forget(mark: Path) -> None:
    """For good: a mark that a power cut brought back would cost the user a workspace."""
    with contextlib.suppress(FileNotFoundError):
        mark.unlink()
        flush(mark.parent)


def _marks(client: "Client") -> Path:
    server = hashlib.sha256(client.address.encode()).hexdigest()[:16]
    return state_directory() / "unfinished/v1" / server


@contextlib.contextmanager
def _held(lock: Path) -> Iterator[None]:
    # It gets its name only once it is locked, or it could be taken for an abandoned one.
    draft = lock.with_name(f".new-{lock.name}")
    with draft.open("x") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        draft.rename(lock)
        yield


def _abandoned(locks: Iterable[Path]) -> Iterator[Path]:
    for lock in locks:
        with contextlib.ExitStack() as held:
            try:
                fcntl.flock(held.enter_context(lock.open("r+")), fcntl.LOCK_EX | fcntl.LOCK_NB)
            except (BlockingIOError, FileNotFoundError):
                continue
            # Its teleport may have ended well, and removed it, since it was opened.
            if lock.exists():
                yield lock
