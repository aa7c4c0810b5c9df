"""Talks to `onggi_worker.trees.returning`, and believes no reply until it is checked."""

import contextlib
import hashlib
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from onggi.errors import OnggiError
from onggi.ssh import Ssh
from onggi.trees import replies
from onggi.trees.processes import Child
from onggi_common.sandbox import SANDBOX_PYTHON
from onggi_common.sync.names import LONGEST_PATH, has_git, is_name
from onggi_common.trees.files import LINK
from onggi_common.trees.state import FILES, Changes, State, prefixes
from onggi_common.trees.wire import Wire, nonsense

_SENDER = (SANDBOX_PYTHON, "-m", "onggi_worker.trees.returning")
_MOST_REPLY_BYTES = 256 << 20
_MOST_BYTES = 5_000_000_000
_COMPARED = ("files", "refs", "index", "control")
_ID = "(?!0{40})(?:[0-9a-f]{40}|[0-9a-f]{64})"
_STAGE = f"i?s?a? (?:100644|100755|120000|160000) {_ID} [0-3]"
_VALUES = {
    "files": re.compile(r"(?:file|executable) [0-9a-f]{64}|directory|link [^\0]+"),
    "refs": re.compile(rf"{_ID}|ref: [^\0- ]+"),
    "index": re.compile(f"{_STAGE}(?:\n{_STAGE}){{0,2}}"),
    "control": re.compile(".*", re.DOTALL),
}


@dataclass(frozen=True)
class News:
    changes: Changes
    # Prefixes of repositories: all that are there, and those that hold stashes.
    repositories: list[str]
    stashes: list[str]


class Remote:
    def __init__(self, wire: Wire) -> None:
        self._wire = wire
        self._received = 0

    def unpulled(self, base: State) -> list[str]:
        self._wire.write(base=_compared(base), describe=True)
        return _texts(replies.read(self._wire).get("lines"))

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
        checked = {name: _edits(name, edits) for name, edits in changes.items() if name in known}
        return News(checked, _texts(reply.get("repositories")), _texts(reply.get("stashes")))

    def pack(self, prefix: str, want: Iterable[str], have: Iterable[str], into: IO[bytes]) -> None:
        self._wire.write(pack=prefix, want=list(want), have=list(have))
        replies.read(self._wire)
        into.writelines(self._blocks())

    def files(self, paths: list[str], folder: Path) -> dict[str, str]:
        """Stores each under its digest, as it was when read. One that has gone is left out."""
        self._wire.write(files=paths)
        digests = {}
        for path in paths:
            if replies.read(self._wire).get("present"):
                found = hashlib.sha256()
                with (folder / "arriving").open("wb") as file:
                    for block in self._blocks():
                        found.update(block)
                        file.write(block)
                digests[path] = found.hexdigest()
                (folder / "arriving").replace(folder / digests[path])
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
    command = ssh.command([*_SENDER, directory])
    with Child(command, ssh.env, patience=patience) as sender, sender.stdout:
        assert sender.process.stdin
        try:
            yield Remote(Wire(sender.stdout, sender.process.stdin, _MOST_REPLY_BYTES))
        except (EOFError, BrokenPipeError):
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


def _edits(section: str, edits: object) -> dict[str, str | None]:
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
