"""Merges git's index. A conflict is left in it as git would leave one."""

import hashlib
import shlex
from collections.abc import Callable, Collection

from onggi.connection.helper import malformed_reply
from onggi.transfer.pull.merge import layers
from onggi.transfer.pull.merge.commits import Commits
from onggi.transfer.pull.merge.versions import Versions
from onggi.transfer.pull.outcome import Outcome
from onggi_common.trees.repositories import ASSUME_UNCHANGED, GITLINK, INTENT_TO_ADD, SKIP_WORKTREE
from onggi_common.trees.state import Edits, Section, changed, folders_of, parents

_UNRESOLVED = (layers.Conflict.MARKED, layers.Conflict.WHOLE)


def blobs(edits: Edits) -> set[str]:
    entries = (line.split(" ") for entry in edits.values() for line in (entry or "").splitlines())
    return {
        name for flags, mode, name, _ in entries if mode != GITLINK and INTENT_TO_ADD not in flags
    }


def skips_worktree(entry: str | None) -> bool:
    return SKIP_WORKTREE in (entry or "").partition(" ")[0]


class IndexMerge:
    def __init__(
        self, prefix: str, base: Section, here: Section, edits: Edits, outcome: Outcome
    ) -> None:
        self._prefix, self._section, self._outcome = prefix, f"index:{prefix}", outcome
        self._base, self._here, self._edits = base, here, edits
        self._there = changed({"": base}, {"": edits}).get("", {})
        # These hold the entries to write, without flags, and the other names of each renamed file.
        self._wanted: Edits = {}
        self._aliases: dict[str, Collection[str]] = {}

    def run(self, commits: Commits, private: Callable[[set[str]], set[str]]) -> None:
        """`private` picks out the paths that must not be staged."""
        objects, prefix, report = commits.objects, self._prefix, self._outcome.report
        if set(objects.kinds(blobs(self._edits)).values()) - {"blob", "missing"}:
            raise malformed_reply()

        def name(content: bytes) -> str:
            return hashlib.new(objects.format, b"blob %d\0%b" % (len(content), content)).hexdigest()

        versions = Versions(objects.blobs.read, name)
        base, ours, theirs = map(values_of, (self._base, self._here, self._there))
        results = layers.merge((base, ours, theirs), commits.trees, versions)
        self._outcome.taken[self._section].update(self._edits)
        self._want(results, commits)
        for path in private({prefix + at for at, entry in self._changing(ours).items() if entry}):
            self._withdraw(path.removeprefix(prefix))
            report.skipped[f"{path} (staged)"] = (
                "yours is ignored or held back, and would go with a teleport"
            )
        self._refuse_files_at_folders(ours)
        for path, entry in self._changing(ours).items():
            for made in versions.made.keys() & blobs({path: entry}):
                objects.store(versions.made[made])
            outside = skips_worktree(self._here.get(path) or self._there.get(path))
            self._write(path, entry, skip_worktree=outside)
            report.staged.append(prefix + path)

    def skip_withheld(self, withheld: Collection[str], arrived: Callable[[str], bool]) -> None:
        """Keeps `git commit -a` from reverting a file that is staged, but was not put in place.

        It sets skip-worktree on the entry. The baseline records that mark as if the workspace had
        it too, so no teleport sends it there. That also distinguishes it from a mark that the user
        set, so it can be removed once the file has `arrived`.
        """
        after, taken = self._outcome.after[self._section], self._outcome.taken[self._section]
        for path in after.keys() | taken.keys():
            entry, whole = after.get(path, self._here.get(path)), self._prefix + path
            marked = skips_worktree(self._base.get(path)) and skips_worktree(entry)
            if not entry or not entry.endswith(" 0") or skips_worktree(self._there.get(path)):
                continue
            if whole in withheld and (path in after or marked):
                self._write(path, entry, skip_worktree=True)
                if theirs := taken.get(path):
                    taken[path] = SKIP_WORKTREE + theirs
                if path in after and not marked:
                    self._outcome.report.skipped[f"{whole} (in place)"] = (
                        "git passes over it, so that no commit of yours reverts it. Once you have "
                        f"chosen a version: git update-index --no-skip-worktree {shlex.quote(path)}"
                    )
            elif marked and arrived(whole):
                self._write(path, entry, skip_worktree=False)

    def _want(self, results: dict[str, layers.MergedValue], commits: Commits) -> None:
        merged = commits.trees.merged if commits.trees else {}
        report, refused = self._outcome.report, []
        for path, result in results.items():
            self._wanted[path], self._aliases[path] = _entry(result.value), result.paths
            if result.conflict not in _UNRESOLVED:
                continue
            label, (old, ours, theirs) = f"{self._prefix}{path} (staged)", result.sides
            if _is_unmerged(ours) or _is_unmerged(theirs):
                report.refused[label] = "it is unmerged at one end; resolve it and `git add` it"
                refused.append(path)
                continue
            # An unmerged entry cannot be the base of its own resolutions.
            sides = enumerate((None if _is_unmerged(old) else old, ours, theirs), 1)
            self._wanted[path] = "\n".join(f" {side} {stage}" for stage, side in sides if side)
            report.conflicts[label] = "the index holds both sides; `git add` the one you want"
        for path, stages in commits.stages.items():
            if self._wanted.get(path, _bare(self._here.get(path))) == _entry(merged.get(path)):
                self._wanted[path] = stages
        for path in refused:
            self._withdraw(path)

    def _changing(self, ours: Section) -> Edits:
        return {at: entry for at, entry in self._wanted.items() if entry != _entry(ours.get(at))}

    def _refuse_files_at_folders(self, ours: Section) -> None:
        after = {path for path, entry in (ours | self._wanted).items() if entry}
        folders = folders_of(after)
        for path, entry in self._changing(ours).items():
            if entry and (path in folders or not after.isdisjoint(parents(path))):
                self._withdraw(path)
                self._outcome.report.refused[f"{self._prefix}{path} (staged)"] = (
                    "it is a file at one end and a folder at the other"
                )

    def _withdraw(self, path: str) -> None:
        self._outcome.report.conflicts.pop(f"{self._prefix}{path} (staged)", None)
        for each in {path, *self._aliases.get(path, ())}:
            self._wanted.pop(each, None)
            self._outcome.taken[self._section].pop(each, None)

    def _write(self, path: str, entry: str | None, skip_worktree: bool) -> None:
        if entry and entry.endswith(" 0"):
            assumed = ASSUME_UNCHANGED in self._here.get(path, "").partition(" ")[0]
            flags = SKIP_WORKTREE * skip_worktree + ASSUME_UNCHANGED * assumed
            entry = f"{flags} {entry.partition(' ')[2]}"
        self._outcome.write(self._section, path, self._here.get(path), entry)


def values_of(index: Section) -> Section:
    """Gives the entries in the form of a commit's tree.

    An unmerged entry keeps its stages, and is merged as a whole.
    """
    entries = ((path, _bare(entry)) for path, entry in index.items())
    return {path: it[1:-2] if it.endswith(" 0") else it for path, it in entries if it}


def _entry(value: str | None) -> str | None:
    return f" {value} 0" if value and not _is_unmerged(value) else value


def _is_unmerged(value: str | None) -> bool:
    return value is not None and value.startswith(" ")


def _bare(entry: str | None) -> str | None:
    """Gives the entry without its flags, or None for `git add -N`, which stages no content."""
    if entry and entry.startswith(" "):
        return entry
    if not entry or INTENT_TO_ADD in entry.partition(" ")[0]:
        return None
    return "\n".join(f" {line.partition(' ')[2]}" for line in entry.split("\n"))
