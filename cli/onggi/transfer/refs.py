"""The refs that a pull uses for its own purposes, and small questions about a repository's refs."""

from onggi_common.trees.git import Repository, records, worktrees
from onggi_common.trees.repositories import SYMBOLIC, read_refs
from onggi_common.trees.state import Section

HEADS = "refs/heads/"
# A commit that would otherwise lose its last name gets a ref below this prefix.
KEPT = "refs/onggi/kept/"

# The next three names exist only in a baseline, never in a repository.
# The commit that both ends shared when a pull had to work out its first baseline.
ADOPTED = "refs/onggi/base"
# The commit that the baseline's files belong to, when a pull took the branches but not the files.
WAITING = "refs/onggi/files"
# The workspace's commit, for as long as a merge that a pull left to the user is unfinished.
MERGING = "refs/onggi/merging"


def all_refs(repository: Repository) -> Section:
    kept = repository.git("for-each-ref", "--format=%(refname) %(objectname)", KEPT)
    return read_refs(repository) | {line.split()[0]: line.split()[1] for line in records(kept)}


def in_worktrees(repository: Repository) -> set[str]:
    """The branches that are checked out, here or in a linked worktree."""
    return {each["branch"] for each in worktrees(repository.directory) if "branch" in each}


def head_commit(refs: Section) -> str | None:
    head = refs["HEAD"]
    return refs.get(head.removeprefix(SYMBOLIC)) if head.startswith(SYMBOLIC) else head


def short(name: str) -> str:
    return name.removeprefix(SYMBOLIC).removeprefix(HEADS).removeprefix("refs/")


def where(prefix: str) -> str:
    return f" (in {prefix})" if prefix else ""
