"""Merges the working tree file by file, then lets `sync`'s guards strike out what is unsafe."""

import hashlib
import itertools
import os
from collections.abc import Callable, Collection
from pathlib import Path

from onggi.pulling import plumbing
from onggi.pulling.contents import digest_of
from onggi.pulling.outcome import Outcome
from onggi.sync.guarding import BESIDE, guard
from onggi.sync.planning import Plan
from onggi_common.sync.listing import Entry, Kind
from onggi_common.trees.files import DIRECTORY, LINK, Disk, has_content
from onggi_common.trees.state import FILES, Edits, Section, parents


class FileMerge:
    """`blobs` holds, by digest, the sandbox's content and whatever is merged from it."""

    def __init__(
        self,
        root: Path,
        base: Section,
        recall: Callable[[str], bytes | None],
        blobs: Path,
        outcome: Outcome,
    ) -> None:
        self._root, self._base, self._recall = root, base, recall
        self._blobs, self._outcome, self._report = blobs, outcome, outcome.report
        self._disk = Disk(root)
        self._aside: dict[str, str] = {}

    def run(
        self, edits: Edits, protected: Collection[str], is_shared: Callable[[str], bool]
    ) -> None:
        """`is_shared` tells whether a file here is just as in the sandbox's last commit."""
        self._edits = edits
        # Deletions first, and a folder after what it holds, so that its fate is known.
        for path in sorted(edits, key=lambda path: (edits[path] is None, path), reverse=True):
            new, ours = edits[path], self._disk.value(path)
            if ours == new:
                self._outcome.taken[FILES][path] = new
            elif path in protected and new in (None, DIRECTORY):
                self._report.skipped[path] = "deleted there, but ignored or held back here"
            elif path in protected:
                self._aside[path] = "yours is ignored or held back"
            else:
                self._merge(path, ours, new, is_shared)
        self._guard()
        for path, reason in self._aside.items():
            self._put_beside(path, reason)
        for path, after in self._outcome.after[FILES].items():
            before = self._outcome.before[FILES][path]
            had, has = (value not in (None, DIRECTORY) for value in (before, after))
            if path in self._report.conflicts or path not in edits or not (had or has):
                continue
            names = self._report.updated if had else self._report.created
            if after != edits[path]:
                names = self._report.merged
            (names if has else self._report.deleted).append(path)

    def _merge(
        self, path: str, ours: str | None, new: str | None, is_shared: Callable[[str], bool]
    ) -> None:
        old, outcome = self._base.get(path), self._outcome
        outcome.taken[FILES][path] = new
        if ours == DIRECTORY and not self._empties(path):
            if new:
                self._conflict(path, "yours is a folder")
        elif ours in (old, DIRECTORY) or (has_content(ours) and is_shared(path)):
            outcome.write(FILES, path, ours, new)
        elif new is None:
            self._report.conflicts[path] = "deleted there, but changed here; yours stays"
        elif new == DIRECTORY:
            del outcome.taken[FILES][path]
            self._report.refused[path] = "it is a folder there and a file here"
        elif old and ours and (merged := self._merge_content(path, old, ours, new)):
            outcome.write(FILES, path, ours, merged)
        else:
            self._conflict(path, "changed at both ends" if ours else "deleted here, changed there")

    def _merge_content(self, path: str, old: str, ours: str, new: str) -> str | None:
        if not all(map(has_content, (old, ours, new))):
            return None
        (was, base), (mine, here), (theirs, there) = (each.split() for each in (old, ours, new))
        kind = theirs if mine == was else mine
        if base in (here, there) or here == there:  # one end changed only the mode
            return f"{kind} {there if here == base else here}"
        sides = (self._root / path, self._blobs / digest_of(new))
        if any(each.stat().st_size > plumbing.LARGEST_MERGED for each in sides):
            return None
        merged = plumbing.merge_lines(
            sides[0].read_bytes(), self._recall(path), sides[1].read_bytes()
        )
        if not merged:
            return None
        content, clean = merged
        if not clean:
            self._report.conflicts[path] = "both sides are in it, between <<<<<<< and >>>>>>>"
        name = hashlib.sha256(content).hexdigest()
        (self._blobs / name).write_bytes(content)
        return f"{kind} {name}"

    def _conflict(self, path: str, reason: str) -> None:
        self._aside[path] = self._report.conflicts[path] = reason

    def _goes(self, path: str) -> bool:
        return self._outcome.after[FILES].get(path, "") in (None, DIRECTORY)

    def _empties(self, folder: str) -> bool:
        return all(
            self._empties(path) if self._disk.is_directory(path) else self._goes(path)
            for path in (f"{folder}/{name}" for name in os.listdir(self._root / folder))
        )

    def _guard(self) -> None:
        after, report = self._outcome.after[FILES], self._report
        arriving = {path: self._edits[path] for path in self._aside} | after
        writes = {path: _entry(value) for path, value in arriving.items() if value}
        plan = Plan(writes, [path for path, value in after.items() if value is None])
        target = {
            folder: Entry(Kind.FOLDER)
            for path in arriving
            for folder in parents(path)
            if self._disk.is_directory(folder)
        }
        guard(plan, target, str(self._root), str(self._root))
        report.skipped |= plan.skipped
        report.refused |= plan.refused
        allowed = {*plan.writes, *plan.removals}
        for path in arriving.keys() - allowed:
            self._withdraw(path)
        for path in plan.beside.keys() & allowed:
            self._withdraw(path)
            self._aside[path] = "agent settings"
        for path in plan.writes:
            for parent in parents(path):
                is_file = self._disk.lstat(parent) and not self._disk.is_directory(parent)
                if (is_file or arriving.get(parent)) and not self._goes(parent):
                    self._withdraw(path)
                    report.refused[path] = f"a link or a file is in the way, at {parent}"

    def _withdraw(self, path: str) -> None:
        self._outcome.withdraw(path)
        self._aside.pop(path, None)

    def _put_beside(self, path: str, reason: str) -> None:
        new = self._edits[path]
        for number in itertools.count(1):
            name = f"{path}{'' if number == 1 else f'.{number}'}{BESIDE}"
            found = self._disk.value(name)
            if found == new or (found is None and name not in self._edits):
                break
        self._outcome.write(FILES, name, found, new)
        if path in self._report.conflicts:
            self._report.conflicts[path] = f"{reason}; the workspace's is {name}"
        elif found is None:
            self._report.saved_beside[name] = reason


def _entry(value: str) -> Entry:
    if value.startswith(LINK):
        return Entry(Kind.LINK, link=value.removeprefix(LINK))
    return Entry(Kind.FOLDER if value == DIRECTORY else Kind.FILE)
