"""What a pull has decided: the writes to make, how the base moves, and what to tell the user."""

from collections import defaultdict
from dataclasses import dataclass, field

from onggi.output import listing, printable
from onggi_common.trees.state import FILES, Changes


@dataclass
class Report:
    created: list[str] = field(default_factory=list)
    updated: list[str] = field(default_factory=list)
    deleted: list[str] = field(default_factory=list)
    merged: list[str] = field(default_factory=list)
    staged: list[str] = field(default_factory=list)
    # The new path, by the old, of each file whose work here followed a rename.
    moved: dict[str, str] = field(default_factory=dict)
    # These six give a few words for each name.
    refs: dict[str, str] = field(default_factory=dict)
    brought: dict[str, str] = field(default_factory=dict)
    conflicts: dict[str, str] = field(default_factory=dict)
    saved_beside: dict[str, str] = field(default_factory=dict)
    skipped: dict[str, str] = field(default_factory=dict)
    refused: dict[str, str] = field(default_factory=dict)
    # The folder in which an undo or redo saved what it took away.
    saved: str | None = None
    # How many of the new commits have no signature, where the user signs theirs.
    unsigned: int = 0

    def to_json(self) -> dict[str, object]:
        return {key.replace("_beside", "Beside"): value for key, value in vars(self).items()}

    def to_text(self) -> str:
        brief = {
            "Created": self.created,
            "Updated": self.updated,
            "Deleted": self.deleted,
            "Merged with your edits": self.merged,
            "Moved with your edits": [f"{old} -> {new}" for old, new in self.moved.items()],
        }
        whole = {
            "Branches and tags": self.refs,
            "Also brought": self.brought,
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
        if self.saved:
            lines.append(f"What was taken away is kept in {printable(self.saved)}")
        return "\n".join(lines) or "Already up to date."


@dataclass
class Outcome:
    # By section and name: the value that was found here, and the one to put in its place.
    before: Changes = field(default_factory=lambda: defaultdict(dict))
    after: Changes = field(default_factory=lambda: defaultdict(dict))
    # The sandbox's values that this machine will then have taken in.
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
