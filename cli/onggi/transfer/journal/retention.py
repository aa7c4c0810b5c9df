"""Limits the size and age of the journals, without dropping the only copy of a user's work.

A file that a pull replaced can be dropped if a commit holds it, if its replacement has all of its
lines, or if it was only a sandbox's earlier version. Any other is moved to a saved folder.
"""

import contextlib
import itertools
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from onggi.state.json_file import JsonFile
from onggi.transfer.baseline.contents import retention_start
from onggi.transfer.journal import store
from onggi.transfer.journal.store import Entry
from onggi.ui.reporter import note
from onggi_common.home.flush import flush_folder
from onggi_common.trees.files import Disk
from onggi_common.trees.state import FILES, Section

JOURNAL_BYTES = 32 * 2**20
JOURNAL_ENTRIES = 100


def prune_journals(current: Path) -> None:
    """Removes old entries from every journal, and surplus ones from `current`, which has grown."""
    with store.held():
        for journal in _journals():
            listed = store.listed(journal)
            surplus = len(listed) - _fitting(listed) if journal == current else 0
            for number, folder in enumerate(listed):
                if not (number < surplus or _is_old(folder)) or store.is_pending(folder):
                    break
                _prune(folder)


def drop_contents(workspace_id: str) -> None:
    """Removes the contents that were kept for a purged workspace's pulls, except only copies.

    Those pulls can still be undone as far as commits hold the earlier files.
    """
    with store.held():
        for journal in _journals():
            listed = store.listed(journal)
            if not any(_is_about(each, workspace_id) for each in listed):
                continue
            foreign = _foreign(journal)
            for folder in listed:
                if (entry := store.load(folder)) and not store.is_pending(folder):
                    own = set(_only_copies(folder, entry, foreign).values())
                    if entry["exchanged"]["workspace_id"] == workspace_id:
                        for blob in set(folder.glob("blobs/*")) - own:
                            blob.unlink()


def clear_saved(root: Path, undo: Entry) -> None:
    """Removes each copy that an undo saved, if the tree now holds the same content again."""
    if not (saved := undo.get("saved")):
        return
    copies, tree = Disk(Path(saved, "files")), Disk(root)
    for path in undo["before"].get(FILES, {}):
        if copies.is_file_or_link(path) and copies.value(path) == tree.value(path):
            Path(saved, "files", path).unlink()
    for folder, _, _ in os.walk(saved, topdown=False):
        with contextlib.suppress(OSError):  # It is not empty.
            os.rmdir(folder)


def _fitting(listed: list[Path]) -> int:
    """Counts the latest entries that fit the limits. The last one always stays, however large."""
    sizes = itertools.accumulate(map(_size, listed[::-1][:JOURNAL_ENTRIES]))
    return max(1, sum(size <= JOURNAL_BYTES for size in sizes))


def _prune(folder: Path) -> None:
    foreign = _foreign(folder.parent)
    if entry := store.load(folder):
        own = _only_copies(folder, entry, foreign)
    else:
        own = {blob.name: blob for blob in folder.glob("blobs/*")}
    if own:
        saved = store.new_saved_folder()
        for path, blob in own.items():
            (place := saved / "files" / path).parent.mkdir(parents=True, exist_ok=True)
            os.link(blob, place)
        flush_folder(saved)
        note(f"An old pull has left the journal. Your files that it replaced are kept in {saved}")
    _foreign_file(folder.parent).write(files=foreign)
    # The entry is renamed first, so a crash leaves only a draft, which the next pull removes.
    shutil.rmtree(folder.rename(folder.with_name(f"draft-{folder.name}")), ignore_errors=True)


def _only_copies(folder: Path, entry: Entry, foreign: Section) -> dict[str, Path]:
    """Gives, by path, the entry's blobs that exist nowhere else. It also updates `foreign`."""
    replaced = store.contents(entry["before"].get(FILES, {}))
    is_pull = not entry["undoes"]
    own = {path for path in replaced if not (is_pull and foreign.get(path) == replaced[path])}
    own -= store.committed(Path(entry["exchanged"]["source"]), entry, own).keys()
    living_on = own.intersection(entry.get("contained", ()))
    taken = store.contents(entry["taken"].get(FILES, {})) if is_pull else {}
    arrived = store.contents(entry["after"].get(FILES, {}))
    for path in entry["after"].get(FILES, {}):
        foreign.pop(path, None)
        if path in taken and taken[path] == arrived.get(path) and path not in living_on:
            foreign[path] = taken[path]
    blobs = {path: folder / "blobs" / replaced[path] for path in own - living_on}
    return {path: blob for path, blob in blobs.items() if blob.exists()}


def _foreign(journal: Path) -> Section:
    return dict(_foreign_file(journal).read().get("files", {}))


def _foreign_file(journal: Path) -> JsonFile:
    """By path, this holds the last version that a pruned entry took unchanged from a sandbox."""
    return JsonFile(journal / "foreign.json", "Nothing is lost.", {"files": dict})


def _is_about(folder: Path, workspace_id: str) -> bool:
    """Reads only the first bytes, which name the workspace, as an entry may be megabytes long."""
    with contextlib.suppress(FileNotFoundError), (folder / store.FILE).open("rb") as file:
        return workspace_id.encode() in file.read(256)
    return False


def _journals() -> Iterator[Path]:
    return (each for each in store.all_journals().glob("*/") if each.name != "saved")


def _size(folder: Path) -> int:
    files = (f"{top}/{name}" for top, _, names in os.walk(folder) for name in names)
    return sum(map(os.path.getsize, files))


def _is_old(folder: Path) -> bool:
    return folder.stat().st_mtime < retention_start()
