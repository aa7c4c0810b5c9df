"""The contents behind a merge's values, and the three-way merge of one file's values.

A regular file's value is `KIND NAME`: its mode, then the hash of its content. That holds for the
working tree's values and for git's, so both are merged by the same code.
"""

import re
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Literal, NamedTuple

from onggi.transfer import plumbing

_MOST_CONFLICTS = 127  # A higher exit status of merge-file is an error.
# The side that wins a conflict, if either does.
Favour = Literal["ours", "theirs"] | None
_REGULAR = re.compile(r"(file|executable|100644|100755) ([0-9a-f]+)")


def content_name(value: str | None) -> str | None:
    """Gives the hash in a regular file's value, and None for any other value."""
    found = _REGULAR.fullmatch(value or "")
    return found[2] if found else None


class Merged(NamedTuple):
    value: str | None
    clean: bool = True
    # Whether the value holds both sides of its conflicts, between markers.
    marked: bool = False


class Versions:
    """`load` gives the content of a name, or None if that is gone or too large to merge."""

    def __init__(self, load: Callable[[str], bytes | None], name: Callable[[bytes], str]) -> None:
        self._load, self._name = load, name
        # Git never treats an empty file as renamed, since all empty files are alike.
        self.empty = name(b"")
        self.made: dict[str, bytes] = {}
        self._merges: dict[tuple[str, str, str, Favour], tuple[str, bool] | None] = {}

    def read(self, name: str) -> bytes | None:
        return self.made[name] if name in self.made else self._load(name)

    def merge(
        self, base: str | None, ours: str | None, theirs: str | None, favour: Favour = None
    ) -> Merged:
        """Merges one file. The favoured side wins a conflict.

        With no favourite the result holds conflict markers, or is ours if the file cannot hold
        them.
        """
        if base == ours:
            return Merged(theirs)
        if theirs in (base, ours):
            return Merged(ours)
        whole = Merged(theirs if favour == "theirs" else ours, clean=False)
        old, mine, yours = (_REGULAR.fullmatch(each or "") for each in (base, ours, theirs))
        if not (old and mine and yours):
            return whole
        kind = yours[1] if mine[1] == old[1] else mine[1]
        names = old[2], mine[2], yours[2]
        if len(set(names)) < len(names):  # One end changed only the mode.
            return Merged(f"{kind} {yours[2] if mine[2] == old[2] else mine[2]}")
        if not (lines := self._merge_lines(*names, None)):
            return whole
        name, clean = lines
        if favour and not clean and (favoured := self._merge_lines(*names, favour)):
            return Merged(f"{kind} {favoured[0]}", clean=False)
        return Merged(f"{kind} {name}", clean, marked=not clean)

    def _merge_lines(
        self, base: str, ours: str, theirs: str, favour: Favour
    ) -> tuple[str, bool] | None:
        key = base, ours, theirs, favour
        if key not in self._merges:
            self._merges[key] = None
            contents = self.read(ours), self.read(base), self.read(theirs)
            if merged := _merge_text(*contents, favour):
                self.made[name := self._name(merged[0])] = merged[0]
                self._merges[key] = name, merged[1]
        return self._merges[key]


def _merge_text(
    ours: bytes | None, base: bytes | None, theirs: bytes | None, favour: Favour = None
) -> tuple[bytes, bool] | None:
    """Gives the merged text and whether it is free of conflicts, or None unless all are text."""
    with tempfile.TemporaryDirectory() as folder:
        sides = {"here": ours, "base": base, "sandbox": theirs}
        for name, content in sides.items():
            if content is None or not plumbing.is_text(content):
                return None
            Path(folder, name).write_bytes(content)
        options = ("--stdout", f"--{favour}") if favour else ("--stdout",)
        done = plumbing.run(Path(folder), "merge-file", *options, *sides, env=plumbing.NO_CONFIG)
    return (done.stdout, not done.returncode) if 0 <= done.returncode <= _MOST_CONFLICTS else None
