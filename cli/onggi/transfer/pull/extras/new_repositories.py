"""Builds the `.git` of a repository that was created in the workspace.

It starts from `git init` and gets checked objects, refs and an index, but no config or hook. It is
built outside the tree, and the journal moves it into place.
"""

import os
import re
from pathlib import Path

from onggi.connection.helper import malformed_reply
from onggi.git.queries import repository_root
from onggi.transfer.guards.writes import is_agent_setting
from onggi.transfer.pull import protected_files
from onggi.transfer.pull.apply import tree_writer
from onggi.transfer.pull.helper import NewRepository, PullHelper
from onggi.transfer.pull.merge import index_merge
from onggi.transfer.pull.outcome import Outcome
from onggi.transfer.pull.quarantine import Quarantine
from onggi_common.trees.files import DIRECTORY, Disk
from onggi_common.trees.git import Repository, git
from onggi_common.trees.repositories import INTENT_TO_ADD, SYMBOLIC, tips
from onggi_common.trees.state import FILES, Section

_REF = re.compile(r"HEAD|refs/(heads|tags|notes)/[^\0- ]+")


def obstacle(
    root: Path, prefix: str, new: NewRepository, there: Section, outcome: Outcome
) -> str | None:
    """Gives the reason why the repository cannot be pulled. `there` holds the workspace's files.

    A `.git` decides what is tracked and ignored around it, and so what a teleport sends. Its folder
    must therefore hold only the workspace's files, and all of those must have arrived.
    """
    disk, folder = Disk(root), root / prefix
    own = {path: value for path, value in there.items() if path.startswith(prefix)}
    if disk.lstat(f"{prefix}.git"):
        return "you have a repository there too"
    if not set(own.values()) - {DIRECTORY}:
        return "it has no file"
    arriving = outcome.after[FILES]
    here = {path: arriving[path] if path in arriving else disk.value(path) for path in own}
    other = [path for path in own if here[path] != own[path]]
    private = protected_files.unsent(root, other)
    for path in other:
        if not here[path] or path in private or is_agent_setting(path):
            return f"{path} is not the same here"
    named = (prefix + name for name in new.state[f"index:{prefix}"])
    if prefix and disk.is_directory(prefix[:-1]):
        if repository_root(folder) and git(folder, "ls-files"):
            return "git already tracks that folder here"
        found = (Path(at, name) for at, _, names in os.walk(folder) for name in names)
        named = (str(path.relative_to(root)) for path in found)
    mine = (p for p in named if p not in own and disk.lstat(p) and not disk.is_directory(p))
    return next(
        (f"it would take in your own {path}" for path in mine if path not in arriving), None
    )


def build(helper: PullHelper, top: Path, prefix: str, new: NewRepository) -> Repository:
    """Builds the repository at `prefix`, below the empty folder `top`."""
    refs, entries = new.state[f"refs:{prefix}"], new.state[f"index:{prefix}"]
    head = refs.get("HEAD", "")
    if not head or (SYMBOLIC in head and not head.startswith(f"{SYMBOLIC}refs/heads/")):
        raise malformed_reply()
    direct = {
        name: tip for name, tip in refs.items() if SYMBOLIC not in tip and _REF.fullmatch(name)
    }
    # Entries made by `git add -N` are left out, since they stage no content.
    index = {
        name: each for name, each in entries.items() if INTENT_TO_ADD not in each.split(" ")[0]
    }
    (top / prefix).mkdir(parents=True, exist_ok=True)
    git(top / prefix, "init", "--template=", f"--object-format={new.object_format}")
    repository = Repository.at(top / prefix)
    objects, blobs = Quarantine(repository, top), index_merge.blobs(dict(index))
    objects.fetch(helper, prefix, tips({"refs:": direct}, "") | blobs, set())
    if set(objects.kinds(blobs).values()) - {"blob"}:
        raise malformed_reply()
    objects.accept()
    tree_writer.write_section(top, f"index:{prefix}", {}, dict(index))
    tree_writer.write_section(top, f"refs:{prefix}", {"HEAD": SYMBOLIC}, {**direct, "HEAD": head})
    return repository
