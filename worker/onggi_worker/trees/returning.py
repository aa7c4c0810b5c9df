"""`python -m onggi_worker.trees.returning DIRECTORY` is the sandbox's end of a pull.

It changes nothing in the tree.

laptop:  {base, describe}                  the state last exchanged
sandbox: {changes, repositories, stashes}  or, to `describe`, {lines}
laptop:  {pack: PREFIX, want, have}        sandbox: {present} and blocks
laptop:  {files}                           sandbox: for each, {present} and its blocks

A laptop that has no such state asks only for {history}, and gets {commits}.
"""

import contextlib
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from onggi_common.trees import git
from onggi_common.trees.git import Repository, TreeError, terminated
from onggi_common.trees.state import difference
from onggi_common.trees.wire import Wire, sandbox_store
from onggi_worker.trees.looking import Look
from onggi_worker.trees.remembering import RememberingDisk

_BLOCK_BYTES = 2**18
_MOST_COMMITS = 100_000


def answer(wire: Wire, root: Path, store: Path) -> None:
    request = wire.read()
    if not root.is_dir():
        raise TreeError(f"{root} is gone. If it was renamed, give it its old name back.")
    if "history" in request:
        options = ("--topo-order", f"--max-count={_MOST_COMMITS}", "--ignore-missing", "HEAD", "--")
        listed = git.git(root, "rev-list", *options) if (root / ".git").exists() else ""
        wire.write(commits=listed.split())
        return
    disk = RememberingDisk(root, store, time.time_ns())
    look = Look(root, request["base"], disk)
    if request["describe"]:
        wire.write(lines=look.unpulled())
        return
    wire.write(
        changes=difference(request["base"], look.state),
        repositories=list(look.repositories),
        stashes=[prefix for prefix in look.repositories if look.stashes(prefix)],
    )
    disk.save()
    while True:
        request = wire.read()
        if "pack" in request:
            _send_pack(wire, look.repositories[request["pack"]], request["want"], request["have"])
        for path in request.get("files", ()):
            _send_file(wire, root / path)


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
