"""Records what was uploaded into a directory, and tells a pull that has no baseline.

The stock client leaves no record on the laptop. So the worker runs
`python -m onggi_worker.trees.uploads note DIRECTORY` as that client's session starts. Run as a
helper, this module gives those records and a teleport's own to the laptop:

sandbox: {uploads, copies}  oldest first, each with a `state`
laptop:  {files}            digests; sandbox: for each, {present} and its blocks
"""

import contextlib
import hashlib
import io
import os
import sys
from pathlib import Path

from onggi_common.helpers import Wire, serve
from onggi_common.home.flush import flush_folder
from onggi_common.trees.files import Disk, has_content
from onggi_common.trees.git import TreeError
from onggi_common.trees.landmarks import landmarks
from onggi_common.trees.state import FILES, load_record, save_record
from onggi_common.trees.wire import sandbox_store
from onggi_worker.trees.local_state import TreeScan

_FOLDER = "uploads-v1"
_LARGEST_COPY = 8 * 2**20  # A pull does not merge a larger file by lines.
_MOST_COPIED = 64 * 2**20


def note(root: Path, store: Path) -> None:
    """Records the tree's state as a session starts.

    Only the first record is surely an upload. A later session may follow either another upload or
    work done here, and nothing tells us which.
    """
    scan = TreeScan(root, {}, Disk(root))
    if not scan.files:
        return
    first = store / _FOLDER / "first.json"
    facts = {"state": scan.state, "id": os.urandom(8).hex()}
    if first.exists() or any(_was_written_here(root / path) for path in (*scan.files, ".git/HEAD")):
        save_record(first.with_name("latest.json"), **facts)
        return
    top = scan.repositories.get("")
    _copy(root, [at for at in top.status() if at in scan.files] if top else [*scan.files], store)
    save_record(first, **facts, landmarks=landmarks(root))


def _was_written_here(path: Path) -> bool:
    """rsync sets an uploaded file's mtime after writing it, so that differs from its ctime."""
    if path.is_symlink() or not path.is_file():
        return False
    found = path.stat()
    return found.st_mtime_ns == found.st_ctime_ns


def _copy(root: Path, uncommitted: list[str], store: Path) -> None:
    (folder := store / _FOLDER / "contents").mkdir(parents=True, exist_ok=True)
    disk, room = Disk(root), _MOST_COPIED
    for path in filter(lambda path: has_content(disk.value(path)), uncommitted):
        if (root / path).stat().st_size <= min(room, _LARGEST_COPY):
            content = (root / path).read_bytes()
            if b"\0" not in content:
                (folder / hashlib.sha256(content).hexdigest()).write_bytes(content)
                room -= len(content)
    flush_folder(folder)


def tell(wire: Wire, directory: str) -> None:
    store, uploads = Path.home() / sandbox_store(directory), []
    for name in ("record.json", f"{_FOLDER}/first.json", f"{_FOLDER}/latest.json"):
        # Without these records a pull takes a commit for its baseline, so a failure loses nothing.
        with contextlib.suppress(TreeError, OSError):
            if FILES in (record := load_record(store / name)).get("state", {}):
                uploads.append(record)
    contents = store / _FOLDER / "contents"
    wire.write(uploads=uploads, copies=[each.name for each in contents.glob("*")])
    for name in wire.read()["files"]:
        try:
            content = (contents / name).read_bytes()
        except OSError:  # A copy only spares the pull a conflict.
            wire.write(present=False)
        else:
            wire.write(present=True)
            wire.write_stream(io.BytesIO(content))


def main() -> None:
    match sys.argv[1:]:
        case ["note", directory]:
            # The session must start even if its upload cannot be recorded.
            with contextlib.suppress(TreeError, OSError):
                note(Path(directory), Path.home() / sandbox_store(directory))
        case _:
            serve(tell)


if __name__ == "__main__":
    main()
