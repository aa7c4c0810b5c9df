"""The four commits of one repository's merge: the base, ours, theirs and the result."""

import functools
from dataclasses import dataclass, field

from onggi.transfer.pull.helper import checked_edits
from onggi.transfer.pull.merge.layers import Trees
from onggi.transfer.pull.quarantine import Quarantine
from onggi_common.trees.state import FILES, Section


@dataclass(frozen=True)
class Commits:
    """None stands for a branch that has no commit yet."""

    objects: Quarantine
    base: str | None
    ours: str | None
    theirs: str | None
    # After a conflict this is a tree, and `stages` has the entries that git leaves in the index.
    merged: str | None
    stages: Section = field(default_factory=dict)

    @property
    def is_still(self) -> bool:
        """Whether the pull brings no change of commit."""
        return self.base == self.theirs and self.ours == self.merged

    @property
    def only_follows(self) -> bool:
        return self.ours == self.base and self.merged == self.theirs

    @functools.cached_property
    def trees(self) -> Trees | None:
        """This is None if all four are the same, or git has pruned one.

        Layers then merge directly.
        """
        names = self.base, self.ours, self.theirs, self.merged
        if len(set(names)) == 1:
            return None
        if "missing" in self.objects.kinds({name for name in names if name}).values():
            return None
        base, ours, theirs, merged = (self.objects.tree(name) if name else {} for name in names)
        arriving = (merged.keys() | self.stages.keys()) - ours.keys()
        checked_edits(FILES, dict.fromkeys(arriving))
        return Trees(base, ours, theirs, merged, self.stages.keys())

    def changed(self) -> set[str]:
        """Gives the paths that the pull's commits change."""
        if self.is_still or not (trees := self.trees):
            return set()
        pairs = (trees.base, trees.theirs), (trees.ours, trees.merged)
        return {path for old, new in pairs for path, _ in old.items() ^ new.items()}
