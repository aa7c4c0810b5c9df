"""The baseline: the state that a directory here last exchanged with one in a workspace.

It is the base of every three-way comparison. `Baseline` names the pair and changes its record,
`Record` is what it holds, and no other module knows the stored keys.

The sandbox keeps a copy, which learns of a pull only at the next teleport. So neither a crash nor
an offline undo can leave the two ends disagreeing. The sandbox has a copy only for the directory
that it was filled from, and knows that directory by its `origin`: the path that it had then. A
clone that joined by pulling has no origin.
"""

import functools
import json
import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any, Self

from onggi.state import folders, json_file, places
from onggi.state.json_file import JsonFile
from onggi_common.agents.files import newest_first
from onggi_common.trees.repositories import SKIP_WORKTREE
from onggi_common.trees.stamps import stamp_of
from onggi_common.trees.state import FILES, Changes, Edits, Section, State, changed
from onggi_common.trees.wire import exchange_name

_SHAPE = {"source": str, "directory": str, "state": dict, "stamps": dict}
_TEXT = rb'("(?:[^"\\]|\\.)*")'
_OPENING = re.compile(rb'\{"format":1,"source":%s,"directory":%s' % (_TEXT, _TEXT))
_OPENING_BYTES = 2**13
_ADOPTED = "adopted"  # This is stored in place of a teleport's id.


@dataclass(frozen=True)
class Record:
    """What a baseline holds. The defaults describe a pair that has exchanged nothing."""

    state: State = field(default_factory=dict)
    # By path, the stamp that the file here had when its value in `state` was read.
    stamps: Section = field(default_factory=dict)
    # The path by which the sandbox knows this directory. None for a clone that joined by pulling.
    origin: str | None = None
    # The id of the last teleport. The sandbox names the same one while both copies agree.
    exchange: str = "none"
    # Files that a teleport must not delete in the workspace, although it no longer offers them.
    kept: Sequence[str] = ()
    # The names that syncs up and pulls have changed in `state` since the last teleport.
    synced: Sequence[str] = ()
    pulled: Mapping[str, Sequence[str]] = field(default_factory=dict)
    # The id of the stock client's last upload from this directory, if it made one.
    upload: str = ""

    @property
    def files(self) -> Section:
        return self.state.get(FILES, {})

    def synced_values(self) -> Edits:
        return {path: self.files.get(path) for path in self.synced}

    def pulled_values(self) -> Changes:
        return {
            section: {name: self.state.get(section, {}).get(name) for name in names}
            for section, names in self.pulled.items()
        }


@dataclass(frozen=True)
class Baseline:
    workspace_id: str
    # These are the tree's top directory on this machine, and in the workspace.
    source: str
    directory: str
    # The workspace's name is known only during a pull, which puts it in the journal.
    name: str = field(default="", compare=False)

    @classmethod
    def all_of(cls, workspace_id: str) -> list[Self]:
        """Gives a baseline for each directory here that exchanged a tree with the workspace."""
        paths = sorted(folders.of_workspace(workspace_id).glob("*.json"))
        records = filter(None, map(_load, paths))
        return [cls(workspace_id, each["source"], each["directory"]) for each in records]

    @classmethod
    def all_at(cls, root: Path, workspace_id: str = "*") -> list[Self]:
        """Gives the baselines of one directory here, newest first."""
        paths = folders.all_trees().glob(f"{workspace_id}/*.json")
        found = {path: ends for path in paths if (ends := _ends(path)) and ends[0] == str(root)}
        return [cls(path.parent.name, *found[path]) for path in newest_first(found)]

    def to_json(self) -> dict[str, str]:
        return asdict(self)

    def read(self) -> Record | None:
        stored = _load(self._path())
        known = {each.name: stored[each.name] for each in fields(Record) if each.name in stored}
        return Record(**known) if stored else None

    def state(self) -> State:
        return (self.read() or Record()).state

    def was_damaged(self) -> bool:
        return any(self._siblings(json_file.SET_ASIDE))

    def begin(self, state: State, upload: str) -> None:
        """Starts the record of a tree that no teleport sent from this directory."""
        self._save(exchange=_ADOPTED, origin=None, state=state, stamps={}, upload=upload)

    def record_teleport(
        self, state: State, stamps: Section, *, origin: str | None, exchange: str, kept: list[str]
    ) -> None:
        self._save(origin=origin, exchange=exchange, state=state, stamps=stamps, kept=kept)
        if not origin:
            return
        # The sandbox's copy for `origin` now describes this directory, so no other may claim it.
        for path in set(self._siblings(".json")) - {self._path()}:
            if (record := _load(path)) and record["origin"] == origin:
                _save(path, record | {"origin": None})

    def record_pull(self, changes: Changes) -> None:
        """Takes in values that came from the workspace, or those that an undo restores."""
        record = _load(self._path())
        if not record or (state := changed(record["state"], changes)) == record["state"]:
            return
        pulled = dict(record.get("pulled", {}))
        for section, edits in changes.items():
            pulled[section] = sorted({*pulled.get(section, ()), *edits})
        stamps = _stamps_without(record, changes.get(FILES, {}))
        self._save(**record | {"state": state, "stamps": stamps, "pulled": pulled})

    def record_sync_up(self, files: Edits) -> None:
        """The sandbox's copy learns of these at the next teleport, as its disk may be full now."""
        if record := _load(self._path()):
            state = changed(record["state"], {FILES: files})
            synced = sorted({*record.get("synced", ()), *files})
            stamps = _stamps_without(record, files)
            self._save(**record | {"state": state, "stamps": stamps, "synced": synced})

    def record_upload(self, state: State, upload: str) -> None:
        """Replaces the state after the stock client has uploaded from this directory again."""
        self._save(**_load(self._path()) | {"state": state, "stamps": {}, "upload": upload})

    def _save(self, **stored: object) -> None:
        # These two keys come first, where `_ends` looks for them.
        _save(self._path(), {"source": self.source, "directory": self.directory} | stored)
        places.remember(Path(self.source))

    def _siblings(self, suffix: str) -> Iterable[Path]:
        folder = folders.of_workspace(self.workspace_id)
        return folder.glob(f"{exchange_name(self.directory)}*{suffix}")

    def _path(self) -> Path:
        for path in self._siblings(".json"):
            if _ends(path) == (self.source, self.directory):
                return path
        first = folders.of_workspace(self.workspace_id) / f"{exchange_name(self.directory)}.json"
        return first.with_stem(f"{first.stem}-{os.urandom(4).hex()}") if first.exists() else first


def shared_by_clones(state: State, base: State) -> State:
    """Gives the part of a state that a teleport from a clone offers.

    A clone's settings and remote-tracking branches are its own, and are not sent.
    """
    kinds = ("files", "repository", "refs", "index", "control", "lfs")
    own = {"refs": "refs/remotes/", "control": "info/"}
    shared = {}
    for section, values in state.items():
        if (kind := section.partition(":")[0]) in kinds:
            shared[section] = {
                n: v for n, v in values.items() if not n.startswith(own.get(kind, ()))
            }
    # A file that is outside the clone's sparse checkout must not count as deleted.
    index = state.get("index:", {})
    outside = [path for path, entry in index.items() if SKIP_WORKTREE in entry.partition(" ")[0]]
    return changed(
        shared,
        {at: {path: base.get(at, {}).get(path) for path in outside} for at in (FILES, "index:")},
    )


def carry(moved: Callable[[str], str | None]) -> None:
    """Updates the local directory's path in every baseline, including those of snapshots."""
    top = folders.all_trees()
    for path in (*top.glob("*/*.json"), *top.glob(f"{folders.SNAPSHOTS}/*/*.json")):
        if (ends := _ends(path)) and (source := moved(ends[0])) and (record := _load(path)):
            _save(path, record | {"source": source})


def _stamps_without(record: dict[str, Any], paths: Edits) -> Section:
    return {path: stamp for path, stamp in record["stamps"].items() if path not in paths}


def _ends(path: Path) -> tuple[str, str] | None:
    """Gives a record's source and directory from its first bytes, as it may be megabytes long."""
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
    # The record is cached, so the caller gets a copy that it may change.
    return record | {"state": {name: dict(values) for name, values in record["state"].items()}}


@functools.lru_cache(maxsize=1)
def _parsed(path: Path, _stamp: str) -> dict[str, Any]:
    """This is cached, as a pull reads its record five times and a large one is slow to parse."""
    if record := _file(path).read():
        is_clone = record.get("exchange") == _ADOPTED
        record.setdefault("origin", None if is_clone else record["source"])
    return record


def _save(path: Path, record: dict[str, Any]) -> None:
    _parsed.cache_clear()  # Two saves in one tick of the clock could have the same stamp.
    _file(path).write(**record)


def _file(path: Path) -> JsonFile:
    advice = "`onggi pull` in the project's directory finds what both ends share without it."
    return JsonFile(path, advice, _SHAPE)
