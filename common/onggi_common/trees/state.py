"""A tree's state: sections of named values, so that one comparison serves every kind of thing.

A section is `KIND:PREFIX`. The prefix is a repository's place in the tree: empty for the top
one, `vendor/lib/` for a nested one.

    files:        path -> `file DIGEST`, `executable DIGEST`, `link TARGET` or `directory`
    repository:   `format` -> `sha1` or `sha256`
    refs:         name -> object id, or `ref: NAME`
    index:        path -> `FLAGS MODE ID STAGE`, one line a stage
    config:       key -> its values, each ended by NUL
    control:      path under .git -> content (ignore rules, a merge under way)
    shallow:      id of a commit whose parents are cut off -> ""
    lfs:          path under .git/lfs/objects -> ""
    checkout:     `last` -> the reflog entry after which git names a detached HEAD
"""

import json
from collections.abc import Container, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from onggi_common.home.files import replace_privately
from onggi_common.trees.git import TreeError

FORMAT = 1
FILES = "files:"

Section = dict[str, str]
State = dict[str, Section]
# None stands for a thing that is gone.
Edits = dict[str, str | None]
Changes = dict[str, Edits]


def difference(old: State, new: State) -> Changes:
    changes: Changes = {}
    for section in old | new:
        before, after = old.get(section, {}), new.get(section, {})
        if before != after:
            edits: Edits = {name: None for name in before if name not in after}
            edits |= {name: value for name, value in after.items() if before.get(name) != value}
            changes[section] = edits
    return changes


def changed(state: State, changes: Changes) -> State:
    result = dict(state)
    for section, edits in changes.items():
        merged = result[section] = dict(state.get(section, {}))
        for name, value in edits.items():
            if value is None:
                merged.pop(name, None)
            else:
                merged[name] = value
    return {section: values for section, values in result.items() if values}


def prefixes(sections: Mapping[str, object]) -> set[str]:
    """The repositories that the sections are about."""
    return {section.partition(":")[2] for section in sections if section != FILES}


def parents(path: str) -> Iterator[str]:
    """`a/b`, then `a`, for `a/b/c`."""
    while path := path.rpartition("/")[0]:
        yield path


def folders_of(paths: Iterable[str]) -> set[str]:
    """Gives every folder that lies above one of the paths."""
    direct = {path.rpartition("/")[0] for path in paths} - {""}
    return direct.union(*map(parents, direct))


def owner_of(path: str, repositories: Container[str]) -> str | None:
    """The prefix of the innermost of these repositories that holds the path."""
    above = (*(f"{each}/" for each in parents(path.removesuffix("/"))), "")
    return next((prefix for prefix in above if prefix in repositories), None)


class DamageError(TreeError):
    """A record is empty, cut short, or lacks what it must hold."""


def load_record(path: Path, shape: Mapping[str, type] | None = None) -> dict[str, Any]:
    """Empty if there is none. `shape` has the type of each key that it must hold."""
    try:
        record = json.loads(path.read_bytes())
    except FileNotFoundError:
        return {}
    except ValueError:
        record = None
    version = record.get("format") if isinstance(record, dict) else None
    if isinstance(version, int) and version > FORMAT:
        raise TreeError(f"{path} is from another version of Onggi, a newer one. Upgrade this one.")
    if version != FORMAT or not all(
        isinstance(record.get(key), kind) for key, kind in (shape or {}).items()
    ):
        raise DamageError(f"{path} is damaged. Teleport to a new workspace.")
    return dict(record)


def save_record(path: Path, /, **fields: object) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    replace_privately(path, json.dumps({"format": FORMAT, **fields}, separators=(",", ":")))
