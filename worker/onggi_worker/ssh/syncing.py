"""The workspace's end of `onggi sync`, run over SSH: a JSON line out for each one in.

It writes nothing until it is asked to stage, so files can leave a full disk.
"""

import contextlib
import dataclasses
import json
import os
import signal
import sys
from pathlib import Path
from typing import Any

from onggi_common.sync import listing, placement
from onggi_common.trees.git import TreeError
from onggi_worker.trees.mending import mend

VERSION = "1"


def _answer(request: dict[str, Any], state: Path, cleanup: contextlib.ExitStack) -> object:
    match request:
        case {"call": "kind", "path": path}:
            return listing.kind_of(path)
        case {"call": "scan", "root": root, "only": only, "patterns": patterns, "skip": skip}:
            mend()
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


def main() -> None:
    if sys.argv[1:] != [VERSION]:
        sys.exit("This workspace runs another version of Onggi. Use the CLI that matches it.")
    state = Path.home() / ".local/state/onggi"
    signal.signal(signal.SIGHUP, signal.SIG_IGN)  # it follows the interrupt, during the clean-up
    with contextlib.suppress(KeyboardInterrupt), contextlib.ExitStack() as cleanup:
        for line in sys.stdin:
            try:
                reply = {"result": _answer(json.loads(line), state, cleanup)}
            except (OSError, TreeError) as error:
                reply = {"error": str(error)}
            print(json.dumps(reply), flush=True)


if __name__ == "__main__":
    main()
