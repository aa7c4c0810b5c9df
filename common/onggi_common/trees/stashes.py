"""A repository's stashes, which git keeps as the log of one ref."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from onggi_common.trees.git import Repository, records
from onggi_common.trees.repositories import GITLINK
from onggi_common.trees.state import Section


class Change(NamedTuple):
    path: str
    mode: str
    # These are blob ids, or None where the file does not exist.
    old: str | None
    new: str | None


def read(repository: Repository) -> Section:
    """Gives each stash's message by its commit, oldest first."""
    listed = repository.git("stash", "list", "--no-show-signature", "-z", "--format=%H %gs")
    entries = (record.partition(" ") for record in reversed(records(listed, "\0")))
    return {commit: message for commit, _, message in entries}


def changes(git: Callable[..., str], commit: str, below: str | None) -> Iterator[Change]:
    """Gives each file that a stash, or a commit, changes."""
    empty = git("hash-object", "-t", "tree", "--stdin")[:-1]
    # A stash's second parent holds the index, and its third the untracked files.
    _, *parents = git("rev-list", "-1", "--parents", commit, "--").split()
    pairs = [(below or empty, each) for each in (commit, *parents[1:2])]
    for old, new in (*pairs, *((empty, each) for each in parents[2:3])):
        fields = records(git("diff-tree", "-r", "-z", old, new, "--"), "\0")
        for line, path in zip(fields[::2], fields[1::2], strict=True):
            _, mode, before, after, letter = line.split(" ")
            gone = letter == "D" or mode == GITLINK
            yield Change(path, mode, None if letter == "A" else before, None if gone else after)
