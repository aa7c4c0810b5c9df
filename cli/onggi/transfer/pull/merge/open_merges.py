"""Keeps uncommitted work out of a merge that a pull leaves unfinished.

`git merge --abort` resets the index and each file that the merge changed, and that must lose
nothing.
"""

from pathlib import Path

from onggi.transfer.baseline.contents import digest_of
from onggi.transfer.pull import protected_files
from onggi.transfer.pull.letter_case import ExactCaseDisk, case_variants
from onggi.transfer.pull.merge import index_merge
from onggi.transfer.pull.merge.commits import Commits
from onggi.transfer.pull.merge.sources import Sources
from onggi.transfer.pull.merge.working_tree import Checkout, Committed
from onggi_common.trees.files import DIRECTORY, has_content
from onggi_common.trees.repositories import INTENT_TO_ADD
from onggi_common.trees.state import Edits, Section

WAITS = "its uncommitted change comes with the next pull, once the merge is committed"


def work_at_risk(root: Path, prefix: str, committed: Committed, sources: Sources) -> list[str]:
    """Gives the user's uncommitted work that would make `git merge` refuse to start."""
    commits, index = committed.commits, committed.index()
    ours, merged = (commits.objects.tree(each) for each in (commits.ours, commits.merged))
    names = {name for name, _ in index_merge.values_of(index).items() ^ ours.items()}
    names |= {name for name, entry in index.items() if INTENT_TO_ADD in entry.partition(" ")[0]}
    paths = {prefix + name for name, _ in ours.items() ^ merged.items()}
    paths |= {prefix + name for name in commits.stages}
    disk = ExactCaseDisk(root, case_variants(paths))
    here = {path: it for path in paths if (it := disk.value(path)) and it != DIRECTORY}
    for path in filter(lambda path: has_content(here[path]), here):
        sources.offer_file(digest_of(here[path]), root / path)
    edited = set()
    if trees := Checkout(committed, prefix, sources).trees(paths):
        known = {*trees.ours, *trees.merged} - protected_files.unsent(root, list(here))
        edited = {path for path in known if here.get(path) != trees.ours.get(path)}
    return sorted(edited | {prefix + name for name in names})


def committed_entries(edits: Edits, commits: Commits) -> Edits:
    """Gives the workspace's changes to its index, without those that are staged but uncommitted."""
    if not (trees := commits.trees):
        return edits
    wanted = {
        at: trees.theirs.get(at) for at in edits if trees.base.get(at) != trees.theirs.get(at)
    }
    there = index_merge.values_of({at: entry for at, entry in edits.items() if entry})
    return {
        at: edits[at] if there.get(at) == it else it and f" {it} 0" for at, it in wanted.items()
    }


def committed_files(prefix: str, committed: Committed, theirs: Section, sources: Sources) -> Edits:
    """Gives the committed value of each cleanly merged file that the workspace has since edited."""
    commits = committed.commits
    paths = {prefix + name for name in commits.changed() - commits.stages.keys()}
    if not (trees := Checkout(committed, prefix, sources).trees(paths)):
        return {}
    changed = {path for path, _ in trees.base.items() ^ trees.theirs.items()}
    return {at: trees.theirs.get(at) for at in changed if theirs.get(at) != trees.theirs.get(at)}
