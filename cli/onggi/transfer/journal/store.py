"""Stores the journal of pulls: a folder for each tree, with a numbered folder for each entry.

An entry has `entry.json`, and `blobs/` with file contents named by digest. A `pending` file marks
an entry that has not been fully applied. Once it has been, `blobs/` holds only what it replaced.
"""

import contextlib
import tempfile
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from onggi.errors import OnggiError
from onggi.state.json_file import JsonFile
from onggi.transfer import plumbing
from onggi.transfer.baseline.contents import digest_of
from onggi.transfer.baseline.record import Baseline
from onggi_common.home.files import holding
from onggi_common.home.paths import state_directory
from onggi_common.trees.files import has_content
from onggi_common.trees.repositories import SYMBOLIC
from onggi_common.trees.state import FILES, Edits, prefixes
from onggi_common.trees.wire import exchange_name

Entry = dict[str, Any]

FILE = "entry.json"
_SHAPE = dict.fromkeys(("exchanged", "before", "after", "taken", "base", "modes"), dict)


def all_journals() -> Path:
    return state_directory() / "pulls"


def folder_of(root: Path) -> Path:
    return all_journals() / exchange_name(str(root))


def listed(journal: Path) -> list[Path]:
    """Gives the entries' folders, oldest first."""
    return sorted(journal.glob("[0-9]" * 6))


def is_pending(folder: Path) -> bool:
    return (folder / "pending").exists()


def load(folder: Path) -> Entry:
    """Gives an empty entry if the file is damaged."""
    return entry_file(folder).read()


def entry_file(folder: Path) -> JsonFile:
    advice = f"That pull cannot be undone, but the files that it replaced are in {folder}."
    return JsonFile(folder / FILE, advice, _SHAPE)


def baseline_of(entry: Entry) -> Baseline:
    return Baseline(**entry["exchanged"])


def in_effect(root: Path) -> Iterator[tuple[Path, Entry]]:
    """Gives the pulls and undos that were not reversed, newest first. A damaged one is empty."""
    undone = set()
    for folder in reversed(listed(folder_of(root))):
        if folder.name not in undone:
            entry = load(folder)
            undone.add(entry.get("undoes"))
            if not entry.get("redoes"):
                yield folder, entry


def refuse_unfinished(root: Path) -> None:
    """Stops a teleport of a tree that holds only part of a pull."""
    if any(map(is_pending, listed(folder_of(root)))):
        raise OnggiError(f"A pull into {root} was interrupted. Run `onggi pull` to finish it.")


@contextlib.contextmanager
def held() -> Iterator[None]:
    """Keeps other commands from pruning, since any command may prune any tree's journal."""
    all_journals().mkdir(exist_ok=True)
    with holding(all_journals() / "lock"):
        yield


def new_saved_folder() -> Path:
    """Makes a folder for files that may be only copies. Only the user removes it."""
    (folders := all_journals() / "saved").mkdir(exist_ok=True)
    return Path(tempfile.mkdtemp(prefix=time.strftime("%Y-%m-%d-%H%M%S-"), dir=folders))


def contents(files: Edits) -> dict[str, str]:
    """Gives the digests of the regular files among these, by path."""
    return {path: digest_of(value) for path, value in files.items() if value and has_content(value)}


def committed(root: Path, entry: Entry, paths: Iterable[str]) -> dict[str, tuple[Path, str]]:
    """Finds commits that hold what the entry replaced at these paths.

    Each path that is found maps to its repository and a `COMMIT:PATH` name.
    """
    replaced, paths, found = contents(entry["before"].get(FILES, {})), list(paths), {}
    commits = entry.get("commits", {})
    for prefix in {"", *commits, *prefixes(entry["before"])}:
        if not (root / prefix / ".git").exists():
            continue
        tips = entry["before"].get(f"refs:{prefix}", {})
        branches = (tip for name, tip in tips.items() if name.startswith(("HEAD", "refs/heads/")))
        for commit in dict.fromkeys((commits.get(prefix), "HEAD", *branches)):
            if not commit or SYMBOLIC in commit:
                continue
            names = {
                f"{commit}:{path.removeprefix(prefix)}": path
                for path in paths
                if path.startswith(prefix) and path not in found and "\n" not in path
            }
            for name, blocks in plumbing.read_blobs(root / prefix, names):
                if plumbing.digest(blocks) == replaced[names[name]]:
                    found[names[name]] = root / prefix, name
    return found


def carry(old: Path, new: Path) -> None:
    """Moves a tree's journal to the tree's new path."""
    with held():
        for folder in listed(folder_of(old)):
            if entry := load(folder):
                entry["exchanged"]["source"] = str(new)
                entry_file(folder).write(**entry)
        if not folder_of(old).exists():
            return
        # This is the journal of an earlier tree at that path. It is set aside, and pruned as usual.
        if folder_of(new).exists():
            folder_of(new).rename(tempfile.mkdtemp(prefix="earlier-", dir=all_journals()))
        folder_of(old).rename(folder_of(new))
