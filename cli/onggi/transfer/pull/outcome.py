"""What a pull has decided: the writes, the changes to the baseline, and the report for the user."""

from collections import defaultdict
from dataclasses import dataclass, field

from onggi.text import listing, printable
from onggi_common.trees.state import FILES, Changes, parents

# In `Report.refs`, this name stands for the staged content that an undo or a redo removed.
STAGED = "(staged)"
# A folder's move is shown as one line only if at least this many files moved.
_FEWEST_SUMMED = 3
# A name that more new files share, such as `__init__.py`, is poor evidence of a move.
_MOST_NAMESAKES = 8


@dataclass
class Report:
    created: list[str] = field(default_factory=list)
    updated: list[str] = field(default_factory=list)
    deleted: list[str] = field(default_factory=list)
    merged: list[str] = field(default_factory=list)
    staged: list[str] = field(default_factory=list)
    # By old path, the new path of each file whose local edits followed a rename.
    moved: dict[str, str] = field(default_factory=dict)
    # Each of these six maps a name to a short explanation.
    refs: dict[str, str] = field(default_factory=dict)
    brought: dict[str, str] = field(default_factory=dict)
    conflicts: dict[str, str] = field(default_factory=dict)
    saved_beside: dict[str, str] = field(default_factory=dict)
    skipped: dict[str, str] = field(default_factory=dict)
    refused: dict[str, str] = field(default_factory=dict)
    # The folder in which an undo or redo saved what it took away.
    saved: str | None = None
    # How many of the new commits have no signature, if the user normally signs commits.
    unsigned: int = 0
    # Whether this reports an undo or a redo. Only the wording depends on that.
    reversal: bool = field(default=False, compare=False)

    def to_json(self) -> dict[str, object]:
        keys = (key for key in vars(self) if key != "reversal")
        return {key.replace("_beside", "Beside"): getattr(self, key) for key in keys}

    def to_text(self) -> str:
        folders = _moved_folders(self.deleted, self.created)
        summed = {at + rest for both, rests in folders.items() for at in both for rest in rests}
        staged = {name: how for name, how in self.refs.items() if name.endswith(STAGED)}
        brief = {
            "Moved": [
                f"{old or './'} -> {new or './'} ({len(rests):,} files)"
                for (old, new), rests in folders.items()
            ],
            "Created": [path for path in self.created if path not in summed],
            "Updated": self.updated,
            "Deleted": [path for path in self.deleted if path not in summed],
            "Merged with your edits": self.merged,
            "Moved with your edits": [f"{old} -> {new}" for old, new in self.moved.items()],
        }
        whole = {
            "Branches and tags": {name: self.refs[name] for name in self.refs.keys() - staged},
            "Stashes and new repositories" if self.reversal else "Also brought": self.brought,
            "Saved beside your own, for you to review": self.saved_beside,
            "Left in the workspace": self.skipped,
            "Refused": self.refused,
            "Conflicts": self.conflicts,
        }
        lines = [f"{title}:\n{listing(sorted(names))}" for title, names in brief.items() if names]
        if self.staged:
            lines.append(f"Index entries changed: {len(self.staged)}")
        for title, reasons in whole.items():
            if named := [f"{name}: {reason}" for name, reason in sorted(reasons.items())]:
                lines.append(f"{title}:\n{listing(named, len(named))}")
        if self.unsigned:
            lines.append(
                f"Unsigned commits: {self.unsigned}. Your signing key stays here; to sign them, "
                "use `git rebase --force-rebase --rebase-merges` from the commit before them."
            )
        for name, how in sorted(staged.items()):
            inside = f" in {printable(prefix)}" if (prefix := name.removesuffix(STAGED)) else ""
            lines.append(f"What was staged{inside} is {how}")
        if self.saved:
            lines.append(f"What was taken away is kept in {printable(self.saved)}")
        return "\n".join(lines) or "Already up to date."


def _moved_folders(deleted: list[str], created: list[str]) -> dict[tuple[str, str], list[str]]:
    """Gives, for each old and new folder, the names that left one and appeared in the other."""

    def splits(path: str) -> list[tuple[str, str]]:
        """Gives each folder above the path with the rest of the path, outermost first."""
        folders = ["", *(f"{each}/" for each in reversed(list(parents(path))))]
        return [(folder, path.removeprefix(folder)) for folder in folders]

    homes: dict[str, list[str]] = defaultdict(list)
    for folder, rest in (each for path in created for each in splits(path)):
        homes[rest].append(folder)
    candidates: dict[tuple[str, str], list[str]] = defaultdict(list)
    for old, rest in (each for path in deleted for each in splits(path)):
        for new in homes[rest][:_MOST_NAMESAKES]:
            candidates[old, new].append(rest)
    moves, used = {}, set[str]()
    # The largest move claims its files first. Of two equal ones, the one with shorter folders wins.
    for old, new in sorted(candidates, key=lambda both: -len(candidates[both])):
        free = [rest for rest in candidates[old, new] if used.isdisjoint((old + rest, new + rest))]
        if len(free) >= _FEWEST_SUMMED:
            moves[old, new] = free
            used.update(at + rest for at in (old, new) for rest in free)
    return moves


@dataclass
class Outcome:
    # By section and name: the value that was found here, and the one to put in its place.
    before: Changes = field(default_factory=lambda: defaultdict(dict))
    after: Changes = field(default_factory=lambda: defaultdict(dict))
    # The sandbox's values that the baseline will take in.
    taken: Changes = field(default_factory=lambda: defaultdict(dict))
    report: Report = field(default_factory=Report)

    def write(self, section: str, name: str, before: str | None, after: str | None) -> None:
        if before != after:
            self.before[section][name], self.after[section][name] = before, after
        elif section in self.after and name in self.after[section]:
            del self.before[section][name], self.after[section][name]

    def withdraw(self, path: str) -> None:
        for changes in (self.before, self.after, self.taken):
            changes[FILES].pop(path, None)
        self.report.conflicts.pop(path, None)
