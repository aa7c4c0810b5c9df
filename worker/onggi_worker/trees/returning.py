"""`python -m onggi_worker.trees.returning DIRECTORY` is the sandbox's end of a pull.

It changes no file, ref or index in the tree.

laptop:  {base, describe: false}           the state last exchanged
sandbox: {changes, repositories, stashes,
          sidework, lfs, begun}
laptop:  {pack: PREFIX, want, have}        sandbox: {present} and blocks
laptop:  {files}                           sandbox: for each, {present} and its blocks
laptop:  {lfs: PREFIX, lacking}            sandbox: {needed}, then for each as for a file

To learn what only the sandbox holds:

laptop:  {base, describe: true, others}    `others` are the workspace's other trees
sandbox: {tips, files, staged, sidework, lfs}
laptop:  {tips, safe, files}               what it lacks of those, and the commits that it holds
sandbox: {counts, blobs}

A laptop that has no such state asks only for {history}, and gets {commits}.
"""

import contextlib
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from onggi_common.trees import git, lfs
from onggi_common.trees.git import Repository, TreeError, terminated
from onggi_common.trees.state import difference
from onggi_common.trees.wire import Wire, sandbox_store
from onggi_worker.trees.digest_cache import RememberingDisk
from onggi_worker.trees.extras import Sidework
from onggi_worker.trees.inventory import Inventory, commits_by_name
from onggi_worker.trees.local_state import Look
from onggi_worker.trees.mending import mend

_BLOCK_BYTES = 2**18
_MOST_COMMITS = 100_000


def answer(wire: Wire, root: Path, store: Path) -> None:
    request = wire.read()
    mend()
    if not root.is_dir():
        raise TreeError(f"{root} is gone. If it was renamed, give it its old name back.")
    if "history" in request:
        options = ("--topo-order", f"--max-count={_MOST_COMMITS}", "--ignore-missing", "HEAD", "--")
        listed = git.git(root, "rev-list", *options) if (root / ".git").exists() else ""
        wire.write(commits=listed.split())
        return
    disk = RememberingDisk(root, store, time.time_ns())
    look = Look(root, request["base"], disk)
    sidework = Sidework(look, request.get("others", ()))
    if request["describe"]:
        _take_inventory(wire, look, sidework)
        return
    wire.write(
        changes=difference(request["base"], look.state),
        repositories=list(look.repositories),
        stashes=[prefix for prefix, each in sidework.repositories.items() if each["stashes"]],
        sidework=sidework.to_json(),
        lfs={prefix: lfs.stored(each) for prefix, each in sidework.lfs_stores.items()},
        begun=look.begun(),
    )
    disk.save()
    while True:
        request = wire.read()
        if "pack" in request:
            _send_pack(wire, look.repositories[request["pack"]], request["want"], request["have"])
        if (prefix := request.get("lfs")) is not None:
            wire.write(needed=(needed := sidework.needed_lfs(prefix, request["lacking"])))
            for object_id in needed:
                _send_file(wire, sidework.lfs_stores[prefix] / lfs.place(object_id))
        for path in request.get("files", ()):
            _send_file(wire, root / path)


def _take_inventory(wire: Wire, look: Look, sidework: Sidework) -> None:
    found = Inventory(look)
    stores = sidework.lfs_stores
    wire.write(
        tips=found.tips,
        files=found.files,
        staged=found.staged,
        sidework=sidework.to_json(),
        lfs={prefix: sidework.needed_lfs(prefix, lfs.stored(stores[prefix])) for prefix in stores},
    )
    request = wire.read()
    counts = {
        prefix: commits_by_name(look.repositories[prefix], tips, request["safe"][prefix])
        for prefix, tips in request["tips"].items()
    }
    wire.write(counts=counts, blobs=found.blobs(request["files"]))


def _send_pack(wire: Wire, repository: Repository, want: list[str], have: list[str]) -> None:
    starts = terminated([*want, *(f"^{commit}" for commit in repository.present(have))])
    options = ("--objects", "--missing=allow-any", "--ignore-missing", "--stdin")
    objects = repository.git("--no-replace-objects", "rev-list", *options, stdin=starts)
    command = [*git.COMMAND, "-C", str(repository.directory), "pack-objects", "--stdout", "-q"]
    with tempfile.TemporaryFile() as pack:
        done = subprocess.run(
            command,
            input=os.fsencode(objects),
            stdout=pack,
            stderr=subprocess.PIPE,
            env=git.environment(),
        )
        if done.returncode:
            raise git.failure(repository.directory, done.stderr)
        wire.write(present=True)
        pack.seek(0)
        while block := pack.read(_BLOCK_BYTES):
            wire.write_block(block)
    wire.write_block(b"")


def _send_file(wire: Wire, path: Path) -> None:
    try:
        file = path.open("rb")
    except (FileNotFoundError, IsADirectoryError, NotADirectoryError):  # since it was listed
        wire.write(present=False)
        return
    with file:
        wire.write(present=True)
        while block := file.read(_BLOCK_BYTES):
            wire.write_block(block)
    wire.write_block(b"")


def main() -> None:
    (directory,) = sys.argv[1:]
    wire = Wire(sys.stdin.buffer, sys.stdout.buffer, limit=sys.maxsize)
    with contextlib.suppress(EOFError):
        try:
            answer(wire, Path(directory), Path.home() / sandbox_store(directory))
        except (TreeError, OSError) as error:
            wire.write(error=str(error))
            sys.exit(1)


if __name__ == "__main__":
    main()
