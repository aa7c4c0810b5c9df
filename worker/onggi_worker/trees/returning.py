"""`python -m onggi_worker.trees.returning` is the helper that serves a pull of one directory.

It changes no file, ref or index in the tree.

laptop:  {base, describe: false}           the state last exchanged
sandbox: {changes, repositories,
          extras, lfs, new_repositories}
laptop:  {pack: PREFIX, want, have}        sandbox: {present} and blocks
laptop:  {files}                           sandbox: for each, {present} and its blocks
laptop:  {lfs: PREFIX, lacking}            sandbox: {needed}, then for each as for a file

To learn what only the sandbox holds:

laptop:  {base, describe: true, others}    `others` are the workspace's other trees
sandbox: {tips, files, staged, extras, lfs}
laptop:  {tips, safe, files}               what it lacks of those, and the commits that it holds
sandbox: {counts, blobs}

A laptop that has no such state asks only for {history}, and gets {commits}.
"""

import os
import subprocess
import tempfile
import time
from pathlib import Path

from onggi_common.helpers import Wire, serve
from onggi_common.trees import git, lfs
from onggi_common.trees.git import Repository, TreeError, terminated
from onggi_common.trees.state import difference
from onggi_common.trees.wire import sandbox_store
from onggi_worker.trees.digest_cache import CachingDisk
from onggi_worker.trees.extras import Extras
from onggi_worker.trees.inventory import Inventory, commits_by_name
from onggi_worker.trees.local_state import TreeScan
from onggi_worker.trees.mending import repair

_MOST_COMMITS = 100_000


def answer(wire: Wire, directory: str) -> None:
    root, store = Path(directory), Path.home() / sandbox_store(directory)
    request = wire.read()
    repair()
    if not root.is_dir():
        raise TreeError(f"{root} is gone. If it was renamed, give it its old name back.")
    if "history" in request:
        options = ("--topo-order", f"--max-count={_MOST_COMMITS}", "--ignore-missing", "HEAD", "--")
        listed = git.git(root, "rev-list", *options) if (root / ".git").exists() else ""
        wire.write(commits=listed.split())
        return
    disk = CachingDisk(root, store, time.time_ns())
    scan = TreeScan(root, request["base"], disk)
    extras = Extras(scan, request.get("others", ()))
    if request["describe"]:
        _take_inventory(wire, scan, extras)
        return
    wire.write(
        changes=difference(request["base"], scan.state),
        repositories=list(scan.repositories),
        extras=extras.to_json(),
        lfs={prefix: lfs.stored(each) for prefix, each in extras.lfs_stores.items()},
        new_repositories=scan.new_repositories(),
    )
    disk.save()
    while True:
        request = wire.read()
        if "pack" in request:
            _send_pack(wire, scan.repositories[request["pack"]], request["want"], request["have"])
        if (prefix := request.get("lfs")) is not None:
            wire.write(needed=(needed := extras.needed_lfs(prefix, request["lacking"])))
            for object_id in needed:
                _send_file(wire, extras.lfs_stores[prefix] / lfs.place(object_id))
        for path in request.get("files", ()):
            _send_file(wire, root / path)


def _take_inventory(wire: Wire, scan: TreeScan, extras: Extras) -> None:
    found = Inventory(scan)
    stores = extras.lfs_stores
    wire.write(
        tips=found.tips,
        files=found.files,
        staged=found.staged,
        extras=extras.to_json(),
        lfs={prefix: extras.needed_lfs(prefix, lfs.stored(stores[prefix])) for prefix in stores},
    )
    request = wire.read()
    counts = {
        prefix: commits_by_name(scan.repositories[prefix], tips, request["safe"][prefix])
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
        wire.write_stream(pack)


def _send_file(wire: Wire, path: Path) -> None:
    try:
        file = path.open("rb")
    except (FileNotFoundError, IsADirectoryError, NotADirectoryError):
        # It has changed since it was listed.
        wire.write(present=False)
        return
    with file:
        wire.write(present=True)
        wire.write_stream(file)


if __name__ == "__main__":
    serve(answer, (TreeError,))
