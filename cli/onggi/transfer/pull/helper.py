"""The client of `onggi_worker.trees.returning`. It checks every reply before anything uses it."""

import hashlib
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from onggi.connection.helper import Helper, malformed_reply
from onggi.errors import OnggiError
from onggi.transfer.pull.remote_extras import OBJECT_ID, Extras, by_name, object_id
from onggi_common.sync.names import LONGEST_PATH, has_git, is_name
from onggi_common.trees import lfs
from onggi_common.trees.files import LINK
from onggi_common.trees.state import FILES, Changes, Edits, Section, State, prefixes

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
    # This holds its refs, index and control files.
    state: State


@dataclass(frozen=True)
class Incoming:
    changes: Changes
    # The prefixes of all the repositories that are there.
    repositories: list[str]
    extras: Extras
    # By prefix: the LFS objects that are there, and the repositories that were created there.
    lfs: dict[str, list[str]]
    new_repositories: dict[str, NewRepository]


@dataclass(frozen=True)
class Inventory:
    # By prefix, the commit of each ref.
    tips: dict[str, Section]
    # By path, the value of each uncommitted file, and each blob that only the index holds.
    files: Edits
    staged: Section
    extras: Extras
    # By prefix, the LFS objects that its unpushed history needs.
    lfs: dict[str, list[str]]


class FileSource(Helper):
    """A helper that sends files. The total that one connection may bring is limited."""

    _received = 0

    def files(self, paths: list[str], folder: Path) -> dict[str, str]:
        """Stores each file in `folder` under its digest, and gives the digests by path.

        The content is what the sandbox read just now. A file that has gone is left out.
        """
        self.write(files=paths)
        return self._receive(paths, folder)

    def _receive(self, names: list[str], folder: Path) -> dict[str, str]:
        digests = {}
        for name in names:
            if self.read().get("present"):
                found = hashlib.sha256()
                with (folder / "arriving").open("wb") as file:
                    for block in self._blocks():
                        found.update(block)
                        file.write(block)
                digests[name] = found.hexdigest()
                (folder / "arriving").replace(folder / digests[name])
        return digests

    def _blocks(self) -> Iterator[bytes]:
        for block in self.read_blocks():
            self._received += len(block)
            if self._received > _MOST_BYTES:
                raise OnggiError(
                    f"This would bring more than {_MOST_BYTES / 1e9:g} GB, so nothing was changed. "
                    "Have git in the workspace ignore what is not needed, and pull again."
                )
            yield block


class PullHelper(FileSource):
    """It takes the tree's directory in the workspace as its argument."""

    module = "onggi_worker.trees.returning"
    advice = "Nothing was changed. Try again."

    def inventory(self, base: State, others: list[str]) -> Inventory:
        self.write(base=_compared(base), describe=True, others=others)
        reply = self.read()
        return Inventory(
            by_name(reply.get("tips"), lambda refs: by_name(refs, object_id)),
            checked_edits(FILES, reply.get("files")),
            by_name(reply.get("staged"), object_id),
            Extras.of(reply.get("extras")),
            by_name(reply.get("lfs"), _lfs_ids),
        )

    def details(
        self, tips: dict[str, Section], safe: dict[str, list[str]], files: list[str]
    ) -> tuple[dict[str, dict[str, int]], dict[str, list[str | None]]]:
        """Gives how many commits each tip adds to `safe`, and each file's blobs in HEAD and now."""
        self.write(tips=tips, safe=safe, files=files)
        reply = self.read()
        counts = by_name(reply.get("counts"), lambda each: by_name(each, _count))
        return counts, by_name(reply.get("blobs"), _two_blobs)

    def history(self) -> list[str]:
        """Gives the latest commits that lead to the workspace's HEAD, each before its parents."""
        self.write(history=True)
        return _texts(self.read().get("commits"))

    def incoming(self, base: State) -> Incoming:
        self.write(base=_compared(base), describe=False)
        reply = self.read()
        changes = reply.get("changes")
        if not isinstance(changes, dict):
            raise malformed_reply()
        known = {FILES, *(f"{kind}:{at}" for at in prefixes(base) for kind in _COMPARED[1:])}
        checked = {
            name: checked_edits(name, edits) for name, edits in changes.items() if name in known
        }
        repositories = _texts(reply.get("repositories"))
        extras = Extras.of(reply.get("extras"))
        stored = by_name(reply.get("lfs"), _lfs_ids)
        new_repositories = {
            prefix: _new_repository(prefix, object_format, changes)
            for prefix, object_format in by_name(reply.get("new_repositories"), str).items()
            if f"refs:{prefix}" not in known
        }
        return Incoming(checked, repositories, extras, stored, new_repositories)

    def pack(self, prefix: str, want: Iterable[str], have: Iterable[str], into: IO[bytes]) -> None:
        self.write(pack=prefix, want=list(want), have=list(have))
        self.read()
        into.writelines(self._blocks())

    def lfs_objects(self, prefix: str, lacking: set[str], folder: Path) -> dict[str, str]:
        """Fetches, as `files` does, those of `lacking` that unpushed history needs."""
        self.write(lfs=prefix, lacking=list(lacking))
        needed = _texts(self.read().get("needed"))
        if not lacking.issuperset(needed):
            raise malformed_reply()
        return self._receive(needed, folder)


def _compared(base: State) -> State:
    return {name: values for name, values in base.items() if name.partition(":")[0] in _COMPARED}


def _texts(reply: object) -> list[str]:
    if not isinstance(reply, list) or not all(isinstance(each, str) for each in reply):
        raise malformed_reply()
    return [each[:LONGEST_PATH] for each in reply]


def _new_repository(prefix: str, object_format: str, changes: dict[str, object]) -> NewRepository:
    if object_format not in ("sha1", "sha256") or prefix[-1:] not in ("", "/"):
        raise malformed_reply()
    checked_edits(FILES, {f"{prefix}name": None})
    state = {}
    for section in (f"{kind}:{prefix}" for kind in _COMPARED[1:]):
        edits = checked_edits(section, changes.get(section, {}))
        state[section] = {name: value for name, value in edits.items() if value is not None}
    return NewRepository(object_format, state)


def _lfs_ids(reply: object) -> list[str]:
    if not all(map(lfs.OBJECT_ID.fullmatch, object_ids := _texts(reply))):
        raise malformed_reply()
    return object_ids


def _count(reply: object) -> int:
    if not isinstance(reply, int):
        raise malformed_reply()
    return reply


def _two_blobs(reply: object) -> list[str | None]:
    if not isinstance(reply, list) or len(reply) != 2:
        raise malformed_reply()
    return [None if each is None else object_id(each) for each in reply]


def checked_edits(section: str, edits: object) -> Edits:
    kind = section.partition(":")[0]
    if not isinstance(edits, dict):
        raise malformed_reply()
    for name, value in edits.items():
        if value is not None and not (isinstance(value, str) and _VALUES[kind].fullmatch(value)):
            raise malformed_reply()
        plain = is_name(name) and not {"", ".", ".."} & set(name.split("/"))
        if value and kind != "control":
            plain = plain and is_name(value.removeprefix(LINK))
        if not plain or (kind in ("files", "index") and has_git(name)):
            raise OnggiError(
                f"The workspace sent a path that may not come home, {name[:200]!r}, so nothing "
                "was changed. Rename or remove it there."
            )
    return edits
