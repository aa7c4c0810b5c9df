"""Decides which of a sandbox's stashes may not be added to the user's stash list.

A script that runs `git stash; ...; git stash pop` in a clean tree applies whichever stash is on
top, and none of a pull's guards would see that.
"""

import os
from pathlib import Path
from posixpath import basename

from onggi.transfer.guards.plan import Plan
from onggi.transfer.guards.writes import guard
from onggi.transfer.pull import protected_files
from onggi.transfer.pull.quarantine import Quarantine
from onggi_common.sync.listing import Entry, Kind
from onggi_common.sync.names import fold
from onggi_common.trees import stashes
from onggi_common.trees.files import Disk
from onggi_common.trees.git import records
from onggi_common.trees.state import folders_of
from onggi_schema.templates.template_lookup import FILE_NAME

# The template decides where a workspace may connect, and `.gitignore` which files are sent to it.
_WATCHED = (FILE_NAME, ".gitignore")
_LINK_MODE = "120000"


def is_guarded(root: Path, prefix: str, objects: Quarantine, stash: str, head: str | None) -> bool:
    """Whether popping the stash onto `head` would write a file that a pull's guards protect."""
    changes = list(stashes.changes(objects.git, stash, f"{stash}^"))
    names = {each.path for each in changes}.union(_landing(objects, stash, head) if head else ())
    paths = {prefix + name for name in names}
    if any(each.mode == _LINK_MODE for each in changes):
        return True
    if any(fold(basename(path)) in _WATCHED for path in paths) or protected_files.unsent(
        root, paths
    ):
        return True
    plan = Plan(dict.fromkeys(paths, Entry(Kind.FILE)))
    folders = filter(Disk(root).is_directory, folders_of(paths))
    guard(plan, dict.fromkeys(folders, Entry(Kind.FOLDER)), os.fspath(root), os.fspath(root))
    return bool(plan.beside or plan.refused or protected_files.in_onggi_folders(root, paths))


def _landing(objects: Quarantine, stash: str, head: str) -> list[str]:
    """Gives the paths that a pop would write.

    A pop follows renames from the stash's first parent, which the sandbox also chose.
    """
    who = ("-c", "user.name=Onggi", "-c", "user.email=onggi@localhost")
    ours = objects.git(*who, "commit-tree", "-p", f"{stash}^", f"{head}^{{tree}}", stdin="Here\n")
    if not (merged := objects.merge_trees(ours.strip(), stash)):
        return []
    return records(objects.git("diff-tree", "-r", "-z", "--name-only", head, merged[0]), "\0")
