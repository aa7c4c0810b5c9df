"""The record of the state that a directory here last exchanged with one in a workspace.

The sandbox's copy learns of a pull at the next teleport, so neither a crash nor an undo made
offline can leave the two ends disagreeing.

The sandbox has such a copy only for the directory that it was filled from, and knows that one by
its `origin`: the path that it had then. A clone that joined by pulling has no origin.
"""

import functools
import json
import os
import re
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Self

from onggi.state import folders, json_file, places
from onggi_common.agents.files import newest_first
from onggi_common.trees.repositories import SKIP_WORKTREE
from onggi_common.trees.stamps import stamp_of
from onggi_common.trees.state import FILES, Changes, State, changed, save_record
from onggi_common.trees.wire import exchange_name

_SHAPE = {"source": str, "directory": str, "state": dict, "stamps": dict}
_TEXT = rb'("(?:[^"\\]|\\.)*")'
_OPENING = re.compile(rb'\{"format":1,"source":%s,"directory":%s' % (_TEXT, _TEXT))
_OPENING_BYTES = 2**13


@dataclass(frozen=True)
class Exchanged:
    workspace_id: str
    # The tree's top on this machine, and in the workspace.
    source: str
    directory: str
    # The workspace's name is known only during a pull, which puts it in the journal.
    name: str = field(default="", compare=False)

    @classmethod
    def all_of(cls, workspace_id: str) -> list[Self]:
        """One for each directory here that exchanged a tree with the workspace."""
        paths = sorted(folders.of_workspace(workspace_id).glob("*.json"))
        records = filter(None, map(_load, paths))
        return [cls(workspace_id, each["source"], each["directory"]) for each in records]

    @classmethod
    def around(cls, directory: Path, workspace_id: str) -> Self | None:
        """The innermost of those that the directory lies in, wherever that has moved."""
        places.follow(directory)
        trees = (each for each in cls.all_of(workspace_id) if directory.is_relative_to(each.source))
        return max(trees, key=lambda each: len(each.source), default=None)

    @classmethod
    def all_at(cls, root: Path, workspace_id: str = "*") -> list[Self]:
        """Those of one directory here, newest first."""
        paths = folders.all_trees().glob(f"{workspace_id}/*.json")
        found = {path: ends for path in paths if (ends := _ends(path)) and ends[0] == str(root)}
        return [cls(path.parent.name, *found[path]) for path in newest_first(found)]

    def to_json(self) -> dict[str, str]:
        return asdict(self)

    def record(self) -> dict[str, Any]:
        """Empty if there is none."""
        return _load(self._path())

    def state(self) -> State:
        state: State = self.record().get("state", {})
        return state

    def was_damaged(self) -> bool:
        return any(self._siblings(json_file.SET_ASIDE))

    def save(self, **fields: object) -> None:
        _save(self._path(), {"source": self.source, "directory": self.directory} | fields)
        places.note(Path(self.source))

    def begin(self, state: State, upload: str) -> None:
        """For a tree that no teleport sent. `upload` is the stock client's last one from here."""
        self.save(exchange="adopted", origin=None, state=state, stamps={}, upload=upload)

    def displace(self, origin: str) -> None:
        """The sandbox's record of `origin` is now this directory's, and so is nobody else's."""
        for path in set(self._siblings(".json")) - {self._path()}:
            if (record := _load(path)) and record["origin"] == origin:
                _save(path, record | {"origin": None})

    def move(self, changes: Changes) -> None:
        record = self.record()
        if not record or (state := changed(record["state"], changes)) == record["state"]:
            return
        files, pulled = changes.get(FILES, {}), dict(record.get("pulled", {}))
        stamps = {path: stamp for path, stamp in record["stamps"].items() if path not in files}
        for section, edits in changes.items():
            pulled[section] = sorted({*pulled.get(section, ()), *edits})
        self.save(**record | {"state": state, "stamps": stamps, "pulled": pulled})

    def _siblings(self, suffix: str) -> Iterable[Path]:
        folder = folders.of_workspace(self.workspace_id)
        return folder.glob(f"{exchange_name(self.directory)}*{suffix}")

    def _path(self) -> Path:
        for path in self._siblings(".json"):
            if _ends(path) == (self.source, self.directory):
                return path
        first = folders.of_workspace(self.workspace_id) / f"{exchange_name(self.directory)}.json"
        return first.with_stem(f"{first.stem}-{os.urandom(4).hex()}") if first.exists() else first


def clones_share(state: State, base: State) -> State:
    """What a teleport from a clone offers. Its settings and its remotes' branches are its own."""
    kinds = ("files", "repository", "refs", "index", "control", "lfs")
    own = {"refs": "refs/remotes/", "control": "info/"}
    shared = {}
    for section, values in state.items():
        if (kind := section.partition(":")[0]) in kinds:
            shared[section] = {
                n: v for n, v in values.items() if not n.startswith(own.get(kind, ()))
            }
    # What lies outside its sparse checkout has not been deleted.
    index = state.get("index:", {})
    outside = [path for path, entry in index.items() if SKIP_WORKTREE in entry.partition(" ")[0]]
    return changed(
        shared,
        {at: {path: base.get(at, {}).get(path) for path in outside} for at in (FILES, "index:")},
    )


def carry(moved: Callable[[str], str | None]) -> None:
    """Gives each record, a snapshot's too, the present path of its directory here."""
    top = folders.all_trees()
    for path in (*top.glob("*/*.json"), *top.glob(f"{folders.SNAPSHOTS}/*/*.json")):
        if (ends := _ends(path)) and (source := moved(ends[0])) and (record := _load(path)):
            _save(path, record | {"source": source})


def _ends(path: Path) -> tuple[str, str] | None:
    """A record's source and directory. It may be megabytes long, but it opens with them."""
    try:
        with path.open("rb") as file:
            opening = _OPENING.match(file.read(_OPENING_BYTES))
        if opening:
            return json.loads(opening[1]), json.loads(opening[2])
    except (FileNotFoundError, ValueError):
        pass
    record = _load(path)
    return (record["source"], record["directory"]) if record else None


def _load(path: Path) -> dict[str, Any]:
    try:
        stamp = stamp_of(path.stat())
    except FileNotFoundError:
        return {}
    if not (record := _parsed(path, stamp)):
        return {}
    # The caller may change its copy.
    return record | {"state": {name: dict(values) for name, values in record["state"].items()}}


@functools.lru_cache(maxsize=1)
def _parsed(path: Path, _stamp: str) -> dict[str, Any]:
    """A pull reads its record five times, and that of a large tree is slow to parse."""
    consequence = "`onggi pull` in the project's directory finds what both ends share without it."
    if record := json_file.load(path, _SHAPE, consequence):
        is_clone = record.get("exchange") == "adopted"
        record.setdefault("origin", None if is_clone else record["source"])
    return record


def _save(path: Path, record: dict[str, Any]) -> None:
    _parsed.cache_clear()  # two saves in one tick of the clock could have the same stamp
    save_record(path, **record)
