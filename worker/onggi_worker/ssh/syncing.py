"""`python -m onggi_worker.ssh.syncing` is the helper for `onggi sync`. Each call gets a {result}.

It writes nothing until it is asked to stage, so files can still be copied off a full disk.
"""

import contextlib
import dataclasses
import os
from pathlib import Path

from onggi_common.helpers import Message, Wire, answer_calls, serve
from onggi_common.sync import listing, placement
from onggi_common.trees.git import TreeError
from onggi_worker.trees.mending import repair


def _answer(request: Message, state: Path, cleanup: contextlib.ExitStack) -> object:
    match request:
        case {"call": "kind", "path": path}:
            return listing.kind_of(path)
        case {"call": "scan", "root": root, "only": only, "patterns": patterns, "skip": skip}:
            repair()
            private = [os.path.realpath(placement.store(state))]
            return listing.scan(root, only, patterns, private, set(skip).intersection)
        case {"call": "digests", "root": root, "paths": paths}:
            return listing.digests(root, paths)
        case {"call": "stage", "root": root, "files": files}:
            return cleanup.enter_context(placement.staging_folder(state, root, files))
        case {"call": "place", "root": root, "staging": staging, "removals": removals}:
            writes = [
                placement.Write(path, origin, listing.Entry(*entry))
                for path, origin, entry in request["writes"]
            ]
            return dataclasses.asdict(placement.place(root, staging, removals, writes, state))
    raise OSError(f"unknown call {request.get('call')}")


def _converse(wire: Wire) -> None:
    state = Path.home() / ".local/state/onggi"
    with contextlib.ExitStack() as cleanup:
        answer_calls(wire, lambda call: {"result": _answer(call, state, cleanup)}, (TreeError,))


if __name__ == "__main__":
    serve(_converse)
