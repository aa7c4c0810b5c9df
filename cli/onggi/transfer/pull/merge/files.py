"""Turns the merged working tree into writes, and has the guards remove those that are unsafe."""

import itertools
import os
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from onggi.transfer.baseline.contents import digest_of
from onggi.transfer.guards.plan import Plan
from onggi.transfer.guards.writes import COPY_SUFFIX, guard
from onggi.transfer.pull.merge.layers import Conflict, MergedValue
from onggi.transfer.pull.merge.sources import Sources
from onggi.transfer.pull.outcome import Outcome
from onggi_common.sync.listing import Entry, Kind
from onggi_common.sync.names import fold
from onggi_common.trees.files import DIRECTORY, LINK, Disk, has_content
from onggi_common.trees.state import FILES, Edits, Section, folders_of, parents


class FileMerge:
    """`ours` holds the local values that were merged, and `theirs` all the workspace's values."""

    def __init__(
        self,
        root: Path,
        disk: Disk,
        ours: Section,
        theirs: Section,
        sources: Sources,
        outcome: Outcome,
    ) -> None:
        self._root, self._disk, self._ours, self._theirs = root, disk, ours, theirs
        self._sources, self._outcome, self._report = sources, outcome, outcome.report
        # For each path whose value is to be saved beside it: the reason, and that value.
        self._aside: dict[str, tuple[str, str]] = {}
        # The paths whose new value a pull never puts in place.
        self.withheld: set[str] = set()

    def run(
        self, edits: Edits, results: Mapping[str, MergedValue], protected: Collection[str]
    ) -> None:
        self._results = results
        self._outcome.taken[FILES].update(edits)
        for path in edits.keys() & protected:
            self._protect(path, edits[path])
        # Deletions come first, and a folder after its contents, so that we know whether it will be
        # empty.
        order = sorted(results, key=lambda path: (results[path].value is None, path), reverse=True)
        self._withdraw([path for path in order if not self._take(path, results[path])])
        # When the guards make a file stay, that may complete something else that they forbid.
        while self._guard():
            pass
        for path, (reason, value) in self._aside.items():
            self._put_beside(path, reason, value)
        self._add_to_report()

    def is_as_there(self, path: str) -> bool:
        """Whether the pull leaves the file just as the workspace has it."""
        after = self._outcome.after[FILES]
        return (after[path] if path in after else self._disk.value(path)) == self._theirs.get(path)

    def _protect(self, path: str, new: str | None) -> None:
        if self._disk.value(path) == new:
            return
        del self._outcome.taken[FILES][path]
        if new is None or new == DIRECTORY:
            self._report.skipped[path] = "deleted there, but ignored or held back here"
        elif self._provides(path, new):
            self._aside[path] = "yours is ignored or held back", new

    def _take(self, path: str, result: MergedValue) -> bool:
        """Plans the write of one result, and tells whether that was possible."""
        ours, new, report = self._ours.get(path), result.value, self._report
        if result.conflict == Conflict.WHOLE and result.sides[2] == DIRECTORY:
            report.refused[path] = "it is a folder there and a file here"
            return False
        if result.conflict:
            self._note_conflict(path, result)
        if new == ours:
            return self._provides(path, None)
        found = ours or self._disk.value(path)
        if found == DIRECTORY and new != DIRECTORY and not self._empties(path):
            if new:
                self._conflict(path, "yours is a folder", new)
        elif found and not ours and found != DIRECTORY:
            report.refused[path] = f"{result.paths[1]} would move onto another file of yours"
            return False
        else:
            self._outcome.write(FILES, path, found, new)
        return self._provides(path, new)

    def _note_conflict(self, path: str, result: MergedValue) -> None:
        (was, mine, yours), theirs = result.paths, result.sides[2]
        conflicts = self._report.conflicts
        if result.conflict == Conflict.MARKED:
            conflicts[path] = "both sides are in it, between <<<<<<< and >>>>>>>"
        elif result.conflict == Conflict.RENAMED_TWICE:
            conflicts[path] = f"{was} became {mine} here and {yours} there; it has both ends' edits"
        elif result.conflict == Conflict.RENAMED_AND_DELETED:
            conflicts[path] = f"one end renamed {was} and the other deleted it; it stays"
        elif theirs is None:
            conflicts[path] = "deleted there, but changed here; yours stays"
        else:
            reason = "changed at both ends" if result.value else "deleted here, changed there"
            self._conflict(path, reason, theirs)

    def _provides(self, path: str, new: str | None) -> bool:
        values = (new, self._aside[path][1] if path in self._aside else None)
        if all(self._sources.provide(digest_of(it)) for it in values if it and has_content(it)):
            return True
        self._report.refused[path] = "its content changed during the pull, or is at neither end"
        return False

    def _conflict(self, path: str, reason: str, value: str) -> None:
        self._aside[path] = reason, value
        self._report.conflicts[path] = reason

    def _goes(self, path: str) -> bool:
        return self._outcome.after[FILES].get(path, "") in (None, DIRECTORY)

    def _empties(self, folder: str) -> bool:
        return all(
            self._empties(path) if self._disk.is_directory(path) else self._goes(path)
            for path in (f"{folder}/{name}" for name in os.listdir(self._root / folder))
        )

    def _guard(self) -> bool:
        """Runs the guards once, and tells whether they withdrew anything."""
        after, report, disk = self._outcome.after[FILES], self._report, Disk(self._root)
        beside = {path: value for path, (_, value) in self._aside.items()}
        arriving: Edits = {at: beside[at] for at in beside.keys() - self.withheld} | after
        writes = {path: _entry(value) for path, value in arriving.items() if value}
        removals = [path for path, value in after.items() if value is None]
        plan = Plan(writes, removals + self._old_spellings(writes, removals))
        folders = filter(disk.is_directory, folders_of([*arriving, *plan.removals]))
        guard(plan, dict.fromkeys(folders, Entry(Kind.FOLDER)), str(self._root), str(self._root))
        report.skipped |= plan.skipped
        report.refused |= plan.refused
        forbidden = arriving.keys() - {*plan.writes, *plan.removals}
        for path in plan.writes:
            for parent in parents(path):
                is_file = self._disk.lstat(parent) and not self._disk.is_directory(parent)
                if (is_file or arriving.get(parent)) and not self._goes(parent):
                    forbidden.add(path)
                    report.refused[path] = f"a link or a file is in the way, at {parent}"
        settings = (plan.beside.keys() & plan.writes.keys()) - forbidden
        self._withdraw(settings | forbidden)
        for path in settings:
            value = self._theirs.get(path) or arriving[path]
            if value and self._provides(path, value):
                self._aside[path] = "agent settings or a hook", value
        self.withheld |= settings | (writes.keys() & plan.skipped.keys())
        return bool(settings or forbidden)

    def _old_spellings(self, writes: Iterable[str], removals: list[str]) -> list[str]:
        """Gives the removals in a folder that only changes case, under the folder's new spelling.

        The guards will see them under those names. The folder's other contents, such as ignored
        files, move with it when it is renamed.
        """
        disk = Disk(self._root)
        aliases = (at for at in folders_of(writes) if not self._disk.lstat(at))
        respelled = {fold(at): at for at in aliases if disk.is_directory(at)}
        if not respelled:
            return []
        left = folders_of(removals) - folders_of(self._theirs)
        names = []
        for path in (*removals, *(at for at in left if fold(at) in respelled)):
            above, _, name = path.rpartition("/")
            names.append(f"{respelled.get(fold(above), above)}/{name}".removeprefix("/"))
        return names

    def _withdraw(self, paths: Iterable[str]) -> None:
        """Drops the changes to these paths, and to the other names of the same files."""
        for path in paths:
            self._aside.pop(path, None)
            for each in {path, *(self._results[path].paths if path in self._results else ())}:
                self._outcome.withdraw(each)

    def _put_beside(self, path: str, reason: str, new: str) -> None:
        for number in itertools.count(1):
            name = f"{path}{'' if number == 1 else f'.{number}'}{COPY_SUFFIX}"
            found = self._disk.value(name)
            is_free = name not in self._results and name not in self._outcome.taken[FILES]
            if (found == new and not self._goes(name)) or (found is None and is_free):
                break
        self._outcome.write(FILES, name, found, new)
        if path in self._report.conflicts:
            self._report.conflicts[path] = f"{reason}; the workspace's is {name}"
        elif found is None:
            self._report.saved_beside[name] = reason

    def _add_to_report(self) -> None:
        report, after = self._report, self._outcome.after[FILES]
        for path in after.keys() & self._results.keys():
            source = self._results[path].paths[1]
            if after.get(source, "") is None and after[path] not in (None, self._theirs.get(path)):
                report.moved[source] = path
        moved = {*report.moved, *report.moved.values()}
        for path in sorted((after.keys() & self._results.keys()) - moved - report.conflicts.keys()):
            values = self._outcome.before[FILES][path], after[path]
            had, has = (value not in (None, DIRECTORY) for value in values)
            names = report.updated if had else report.created
            if had and after[path] != self._theirs.get(path):
                names = report.merged
            if had or has:
                (names if has else report.deleted).append(path)


def _entry(value: str) -> Entry:
    if value.startswith(LINK):
        return Entry(Kind.LINK, link=value.removeprefix(LINK))
    return Entry(Kind.FOLDER if value == DIRECTORY else Kind.FILE)
