"""Talks to `onggi_worker.trees.returning`, and believes no reply until it is checked."""

import contextlib
import hashlib
import re
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from onggi.connection.child import Child
from onggi.connection.ssh import Ssh
from onggi.errors import OnggiError
from onggi.transfer.pull.remote_extras import OBJECT_ID, Sidework, by_name, object_id
from onggi.transfer.push import replies
from onggi_common.sandbox import SANDBOX_PYTHON
from onggi_common.sync.names import LONGEST_PATH, has_git, is_name
from onggi_common.trees import lfs
from onggi_common.trees.files import LINK
from onggi_common.trees.state import FILES, Changes, Edits, Section, State, prefixes
from onggi_common.trees.wire import Wire, nonsense

OUTDATED = "it runs an earlier Onggi; `onggi hibernate` it, and it wakes with this one"
_SENDER = (SANDBOX_PYTHON, "-m", "onggi_worker.trees.returning")
_MOST_REPLY_BYTES = 256 << 20
_MOST_BYTES = 5_000_000_000
_COMPARED = ("files", "refs", "index", "control")
_STAGE = f"i?s?a? (?:100644|100755|120000|160000) {OBJECT_ID} [0-3]"
_VALUES = {
    "files": re.compile(r"(?:file|executable) [0-9a-f]{64}|directory|link [^\0]+"),
    "refs": re.compile(rf"{OBJECT_ID}|ref: [^\0- ]+"),
    "index": re.compile(f"{_STAGE}(?:\n{_STAGE}){{0,2}}"),
    "control": re.compile(".*", re.DOTALL),
}


@dataclass(frozen=True)
class NewRepository:
    object_format: str
    # Its refs, index and control files.
    state: State


@dataclass(frozen=True)
class News:
    changes: Changes
    # Prefixes of repositories: all that are there, and those that hold stashes.
    repositories: list[str]
    stashes: list[str]
    # A sandbox that an earlier Onggi started lists neither. The LFS objects go by prefix.
    sidework: Sidework | None
    lfs: dict[str, list[str]]
    # By prefix, the repositories that were begun there.
    begun: dict[str, NewRepository]


@dataclass(frozen=True)
class Inventory:
    # By prefix, the commit of each ref.
    tips: dict[str, Section]
    # By path, the value of each uncommitted file, and each blob that only the index holds.
    files: Edits
    staged: Section
    sidework: Sidework
    # By prefix, the LFS objects that its unpushed history needs.
    lfs: dict[str, list[str]]


class Remote:
    def __init__(self, wire: Wire) -> None:
        self._wire = wire
        self._received = 0

    def inventory(self, base: State, others: list[str]) -> Inventory:
        self._wire.write(base=_compared(base), describe=True, others=others)
        reply = replies.read(self._wire)
        if "lines" in reply:
            raise OnggiError(OUTDATED)
        return Inventory(
            by_name(reply.get("tips"), lambda refs: by_name(refs, object_id)),
            checked_edits(FILES, reply.get("files")),
            by_name(reply.get("staged"), object_id),
            Sidework.of(reply.get("sidework")),
            by_name(reply.get("lfs"), _lfs_ids),
        )

    def details(
        self, tips: dict[str, Section], safe: dict[str, list[str]], files: list[str]
    ) -> tuple[dict[str, dict[str, int]], dict[str, list[str | None]]]:
        """How many commits each tip adds to `safe`; and each file's blob in HEAD, and its own."""
        self._wire.write(tips=tips, safe=safe, files=files)
        reply = replies.read(self._wire)
        counts = by_name(reply.get("counts"), lambda each: by_name(each, _count))
        return counts, by_name(reply.get("blobs"), _two_blobs)

    def history(self) -> list[str]:
        """The latest commits that lead to its HEAD, each before its parents."""
        self._wire.write(history=True)
        return _texts(replies.read(self._wire).get("commits"))

    def news(self, base: State) -> News:
        self._wire.write(base=_compared(base), describe=False)
        reply = replies.read(self._wire)
        changes = reply.get("changes")
        if not isinstance(changes, dict):
            raise nonsense()
        known = {FILES, *(f"{kind}:{at}" for at in prefixes(base) for kind in _COMPARED[1:])}
        checked = {
            name: checked_edits(name, edits) for name, edits in changes.items() if name in known
        }
        repositories, stashes = _texts(reply.get("repositories")), _texts(reply.get("stashes"))
        sidework = Sidework.of(reply["sidework"]) if "sidework" in reply else None
        stored = by_name(reply.get("lfs", {}), _lfs_ids)
        begun = {
            prefix: _new_repository(prefix, object_format, changes)
            for prefix, object_format in by_name(reply.get("begun", {}), str).items()
            if f"refs:{prefix}" not in known
        }
        return News(checked, repositories, stashes, sidework, stored, begun)

    def pack(self, prefix: str, want: Iterable[str], have: Iterable[str], into: IO[bytes]) -> None:
        self._wire.write(pack=prefix, want=list(want), have=list(have))
        replies.read(self._wire)
        into.writelines(self._blocks())

    def files(self, paths: list[str], folder: Path) -> dict[str, str]:
        """Stores each under its digest, as it was when read. One that has gone is left out."""
        self._wire.write(files=paths)
        return self._receive(paths, folder)

    def lfs_objects(self, prefix: str, lacking: set[str], folder: Path) -> dict[str, str]:
        """As `files`, for those of `lacking` that its unpushed history needs."""
        self._wire.write(lfs=prefix, lacking=list(lacking))
        needed = _texts(replies.read(self._wire).get("needed"))
        if not lacking.issuperset(needed):
            raise nonsense()
        return self._receive(needed, folder)

    def _receive(self, names: list[str], folder: Path) -> dict[str, str]:
        digests = {}
        for name in names:
            if replies.read(self._wire).get("present"):
                found = hashlib.sha256()
                with (folder / "arriving").open("wb") as file:
                    for block in self._blocks():
                        found.update(block)
                        file.write(block)
                digests[name] = found.hexdigest()
                (folder / "arriving").replace(folder / digests[name])
        return digests

    def _blocks(self) -> Iterator[bytes]:
        for block in self._wire.read_blocks():
            self._received += len(block)
            if self._received > _MOST_BYTES:
                raise OnggiError(
                    f"This would bring more than {_MOST_BYTES / 1e9:g} GB, so nothing was changed. "
                    "Have git in the workspace ignore what is not needed, and pull again."
                )
            yield block


@contextlib.contextmanager
def connect(ssh: Ssh, directory: str, patience: float | None = None) -> Iterator[Remote]:
    """With `patience`, the connection is cut after that many seconds."""
    command, began = ssh.command([*_SENDER, directory]), time.monotonic()
    with Child(command, ssh.env, patience=patience) as sender, sender.stdout:
        assert sender.process.stdin
        try:
            yield Remote(Wire(sender.stdout, sender.process.stdin, _MOST_REPLY_BYTES))
        except (EOFError, BrokenPipeError):
            if patience and time.monotonic() - began >= patience:
                raise OnggiError(f"the workspace took over {patience:g} s to answer") from None
            raise OnggiError(
                "The connection to the workspace ended early, and nothing was changed. "
                f"Try again. {sender.last_words()}"
            ) from None


def _compared(base: State) -> State:
    return {name: values for name, values in base.items() if name.partition(":")[0] in _COMPARED}


def _texts(reply: object) -> list[str]:
    if not isinstance(reply, list) or not all(isinstance(each, str) for each in reply):
        raise nonsense()
    return [each[:LONGEST_PATH] for each in reply]


def _new_repository(prefix: str, object_format: str, changes: dict[str, object]) -> NewRepository:
    if object_format not in ("sha1", "sha256") or prefix[-1:] not in ("", "/"):
        raise nonsense()
    checked_edits(FILES, {f"{prefix}name": None})
    state = {}
    for section in (f"{kind}:{prefix}" for kind in _COMPARED[1:]):
        edits = checked_edits(section, changes.get(section, {}))
        state[section] = {name: value for name, value in edits.items() if value is not None}
    return NewRepository(object_format, state)


def _lfs_ids(reply: object) -> list[str]:
    if not all(map(lfs.OBJECT_ID.fullmatch, object_ids := _texts(reply))):
        raise nonsense()
    return object_ids


def _count(reply: object) -> int:
    if not isinstance(reply, int):
        raise nonsense()
    return reply


def _two_blobs(reply: object) -> list[str | None]:
    if not isinstance(reply, list) or len(reply) != 2:
        raise nonsense()
    return [None if each is None else object_id(each) for each in reply]


def checked_edits(section: str, edits: object) -> Edits:
    kind = section.partition(":")[0]
    if not isinstance(edits, dict):
        raise nonsense()
    for name, value in edits.items():
        if value is not None and not (isinstance(value, str) and _VALUES[kind].fullmatch(value)):
            raise nonsense()
        plain = is_name(name) and not {"", ".", ".."} & set(name.split("/"))
        if value and kind != "control":
            plain = plain and is_name(value.removeprefix(LINK))
        if not plain or (kind in ("files", "index") and has_git(name)):
            raise OnggiError(
                f"The workspace sent a path that may not come home, {name[:200]!r}, so nothing "
                "was changed. Rename or remove it there."
            )
    return edits
