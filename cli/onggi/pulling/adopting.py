"""Gives a pull its base where this machine sent no tree, as after `teleport --git-repo`.

The newest commit that both ends' HEADs descend from stands in for the state last exchanged. The
base names no branch, so the first pull can neither delete nor rewrite one.
"""

import hashlib
import os
import tempfile
from pathlib import Path

from onggi.errors import UsageError
from onggi.pulling.exchanged import Exchanged
from onggi.pulling.remote import connect
from onggi.ssh import Ssh
from onggi.trees.git import reported
from onggi.trees.locking import exclusive
from onggi.trees.processes import Child
from onggi_common.trees import git
from onggi_common.trees.files import DIRECTORY, LINK
from onggi_common.trees.git import Repository, records, terminated
from onggi_common.trees.repositories import GITLINK, SYMBOLIC, read_refs
from onggi_common.trees.state import FILES, Section

# Only in the record, where it tells the sandbox which history need not come.
_ANCHOR = "refs/onggi/base"
_LINK_MODE = "120000"


def adopt(ssh: Ssh, workspace_id: str, directory: str, root: Path) -> Exchanged:
    with reported(), exclusive(root):
        repository = Repository.at(root)
        ours = set(repository.git("rev-list", "--ignore-missing", "HEAD", "--").split())
        with connect(ssh, directory) as remote:
            commit = next((each for each in remote.history() if each in ours), None)
        if not commit:
            raise UsageError(
                f"The branch checked out in {root} shares no commit with {directory} in the "
                "workspace. Run this in an up-to-date clone of that repository, or copy its files "
                "with `onggi sync down`."
            )
        listed = records(repository.git("ls-tree", "-r", "-z", commit), "\0")
        tree = {path: each.split() for each, path in (line.split("\t", 1) for line in listed)}
        head = read_refs(repository)["HEAD"]
        exchanged = Exchanged(workspace_id, str(root), directory)
        exchanged.begin(
            {
                FILES: _files(root, tree),
                "index:": {path: f" {mode} {name} 0" for path, (mode, _, name) in tree.items()},
                "refs:": {"HEAD": head if head.startswith(SYMBOLIC) else commit, _ANCHOR: commit},
            }
        )
    return exchanged


def _files(root: Path, tree: dict[str, list[str]]) -> Section:
    files = {path: DIRECTORY for path, (mode, _, _) in tree.items() if mode == GITLINK}
    blobs = {path: entry for path, entry in tree.items() if path not in files}
    command = [*git.COMMAND, "-C", str(root), "cat-file", "--batch", "--buffer"]
    with tempfile.TemporaryFile() as names:
        names.write(terminated(name for _, _, name in blobs.values()).encode())
        names.seek(0)
        with Child(command, git.environment(), stdin=names) as reader, reader.stdout as stream:
            for path, (mode, _, _) in blobs.items():
                _, kind, size = stream.readline().partition(b" blob ")
                if not kind:
                    raise UsageError(f"{root} lacks the content of {path}. Pull in a full clone.")
                if mode == _LINK_MODE:
                    files[path] = LINK + os.fsdecode(stream.read(int(size)))
                else:
                    found, left = hashlib.sha256(), int(size)
                    while block := stream.read(min(left, 2**18)):
                        found.update(block)
                        left -= len(block)
                    label = "executable" if mode == "100755" else "file"
                    files[path] = f"{label} {found.hexdigest()}"
                stream.readline()
    return files
