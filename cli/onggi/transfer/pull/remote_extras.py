"""Checks and holds what a sandbox reports besides its files, index and refs."""

import re
import shlex
from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Self, TypeVar

from onggi.connection.helper import malformed_reply
from onggi.text import counted
from onggi.transfer.baseline.record import Baseline
from onggi_common.sync.names import LONGEST_PATH, is_name
from onggi_common.trees.files import Disk
from onggi_common.trees.state import Section

OBJECT_ID = "(?!0{40})(?:[0-9a-f]{40}|[0-9a-f]{64})"
# If more of a folder's files are left behind, the report names the folder instead.
_FEW_FILES = 3
# The sandbox lists at most this many files of one folder.
_MOST_FILES = 100
# This folder of the project is suggested for files that lie elsewhere in the sandbox's home.
_FROM_HOME = "from-sandbox"
# `sync` leaves these out of a folder unless it is asked for them.
_EXCLUDED_SUFFIXES = (".log", ".tmp")

Value = TypeVar("Value")


@dataclass(frozen=True)
class Tip:
    """A commit in the workspace that no branch leads to."""

    name: str
    # The linked worktree that it belongs to, if any.
    place: str
    commit: str
    # Whether it holds that worktree's uncommitted edits, which were made on top of `head`.
    edits: bool
    head: str | None


@dataclass(frozen=True)
class Extras:
    # These two are keyed by the repository's prefix. `stashes` maps a commit to its message.
    stashes: dict[str, Section]
    tips: dict[str, list[Tip]]
    # By name, the reason why something cannot be pulled.
    stranded: Section
    rebuildable: list[str]
    # The ignored files and those elsewhere in the home: by folder, each file's size and time.
    leftovers: dict[str, Section]

    @classmethod
    def of(cls, reply: object) -> Self:
        match reply:
            case {
                "repositories": repositories,
                "stranded": stranded,
                "rebuildable": list(rebuildable),
                "leftovers": leftovers,
            }:
                both = by_name(repositories, _stashes_and_tips)
                return cls(
                    {prefix: stashes for prefix, (stashes, _) in both.items()},
                    {prefix: tips for prefix, (_, tips) in both.items()},
                    by_name(stranded, _text),
                    list(map(_text, rebuildable)),
                    by_name(leftovers, lambda files: by_name(files, _text)),
                )
        raise malformed_reply()

    def left_files(self, roots: Collection[Path]) -> Section:
        """Gives the path of each leftover that no sync has copied here, keyed by a label."""
        disks, names = [Disk(root) for root in roots], {}
        for top, files in self.leftovers.items():
            only = [path for path in files if not any(_has(at, path, files[path]) for at in disks)]
            if len(files) >= _MOST_FILES and only:
                names[f"{top}/ (many files)"] = f"{top}/"
            elif len(only) > _FEW_FILES:
                names[f"{top}/ ({counted(len(only), 'file')})"] = f"{top}/"
            else:
                names |= {path: path for path in only}
        return names

    def copy_command(self, path: str, tree: Baseline) -> str:
        """Gives the command that copies one of `left_files`, or "" for an unsafe name."""
        top, inside = path.removesuffix("/"), path.removeprefix("~/")
        if not (path.isprintable() and _is_inside(top)):
            return ""
        source, target = f"{tree.directory}/{path}", f"{tree.source}/{path}"
        if inside != path:
            source, target = path, f"{tree.source}/{_FROM_HOME}/{inside}"
        words = ["--workspace", tree.workspace_id[:8], "--source", source, "--target", target]
        if top != path:
            words.append("--include-ignored")
            for suffix in _EXCLUDED_SUFFIXES:
                if any(name.endswith(suffix) for name in self.leftovers[top]):
                    words += ("--include", f"*{suffix}")
        return f"onggi sync down {shlex.join(words)}"


def by_name(reply: object, check: Callable[[object], Value]) -> dict[str, Value]:
    if not isinstance(reply, dict):
        raise malformed_reply()
    return {_text(name): check(value) for name, value in reply.items()}


def object_id(reply: object) -> str:
    # The id is passed to git, which would read anything else as a ref or an option.
    if not (isinstance(reply, str) and re.fullmatch(OBJECT_ID, reply)):
        raise malformed_reply()
    return reply


def _text(reply: object) -> str:
    if not isinstance(reply, str):
        raise malformed_reply()
    return reply[:LONGEST_PATH]


def _stashes_and_tips(reply: object) -> tuple[Section, list[Tip]]:
    match reply:
        case {"stashes": stashes, "tips": list(tips)}:
            messages = by_name(stashes, _text)
            return {object_id(each): messages[each] for each in messages}, list(map(_tip, tips))
    raise malformed_reply()


def _tip(reply: object) -> Tip:
    match reply:
        case {"name": name, "place": place, "commit": commit, "edits": bool(edits), "head": head}:
            below = None if head is None else object_id(head)
            return Tip(_text(name), _text(place), object_id(commit), edits, below)
    raise malformed_reply()


def _is_inside(path: str) -> bool:
    return is_name(path) and {"", ".", ".."}.isdisjoint(path.split("/"))


def _has(disk: Disk, path: str, stamp: str) -> bool:
    found = disk.lstat(path) if _is_inside(path) else None
    return found is not None and f"{found.st_size} {int(found.st_mtime)}" == stamp
