"""A repository's stashes, which git keeps as the log of one ref."""

from onggi_common.trees.git import Repository, records
from onggi_common.trees.state import Section


def read(repository: Repository) -> Section:
    """Each one's message by its commit, oldest first."""
    listed = repository.git("stash", "list", "--no-show-signature", "-z", "--format=%H %gs")
    entries = (record.partition(" ") for record in reversed(records(listed, "\0")))
    return {commit: message for commit, _, message in entries}
