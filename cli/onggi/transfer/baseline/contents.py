"""Keeps the content that files had at the last exchange, which a line merge needs as its base.

Git already stores the files that were clean, so only the other text files are copied here.
"""

import contextlib
import hashlib
import os
import re
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

from onggi.state import folders
from onggi.transfer import plumbing
from onggi_common.home.flush import flush_paths
from onggi_common.trees.files import has_content
from onggi_common.trees.state import FILES, State, prefixes

_FOLDER = "contents-v1"
# Spare copies and journal entries are both kept this long, so that a pull can be undone.
RETENTION_DAYS = 30
SPARE_COPY_BYTES = 16 * 2**20
# A folder with more copies is pruned only once an hour. Looking at 10,000 takes about 70 ms.
_FEW_COPIES = 256


def digest_of(value: str) -> str:
    return value.partition(" ")[2]


class Contents:
    def __init__(self, workspace_id: str) -> None:
        self._folder = folders.of_workspace(workspace_id) / _FOLDER

    def keep(self, paths: Iterable[Path]) -> None:
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        written = []
        for path in paths:
            if path.is_symlink() or not path.is_file():
                continue
            if path.stat().st_size > plumbing.LARGEST_MERGED:
                continue
            content = path.read_bytes()
            kept = self._folder / hashlib.sha256(content).hexdigest()
            if plumbing.is_text(content) and not self.holds(kept.name, len(content)):
                try:
                    kept.with_suffix(".new").write_bytes(content)
                    kept.with_suffix(".new").replace(kept)
                    written.append(kept.name)
                finally:
                    kept.with_suffix(".new").unlink(missing_ok=True)
        if written:
            flush_paths(self._folder, written)

    def holds(self, digest: str, size: int) -> bool:
        """The size is checked too, since a power cut can leave a copy that lacks its content."""
        kept = self._folder / digest
        return kept.exists() and kept.stat().st_size == size

    def recall(self, root: Path, base: State, path: str) -> bytes | None:
        value = base.get(FILES, {}).get(path)
        if not value or not has_content(value):
            return None
        kept = self._folder / digest_of(value)

        def candidates() -> Iterator[bytes]:
            if kept.exists():
                yield kept.read_bytes()
            for prefix in filter(path.startswith, prefixes(base)):
                entry = base.get(f"index:{prefix}", {}).get(path.removeprefix(prefix))
                stored = plumbing.blob(root / prefix, entry.split(" ")[2]) if entry else None
                if stored is not None:
                    yield from (stored, stored.replace(b"\n", b"\r\n"))

        return next((c for c in candidates() if hashlib.sha256(c).hexdigest() == kept.name), None)


def prune_copies(workspace_id: str) -> None:
    """Removes the copies that no record names.

    The most recent of them stay for a while, since an undo may make them a base again.
    """
    folder = folders.of_workspace(workspace_id)
    contents, looked = folder / _FOLDER, folder / "pruned"
    names = os.listdir(contents) if contents.is_dir() else []
    if len(names) > _FEW_COPIES:
        if looked.exists() and looked.stat().st_mtime > time.time() - 3600:
            return
        looked.touch()
    copies: dict[Path, os.stat_result] = {}
    for path in (contents / name for name in names if len(name) == 64):
        with contextlib.suppress(FileNotFoundError):  # Another command is pruning too.
            copies[path] = path.stat()
    room, earliest = SPARE_COPY_BYTES, retention_start()
    if sum(each.st_size for each in copies.values()) <= room and not any(
        each.st_mtime < earliest for each in copies.values()
    ):
        return
    records = (each.read_text(errors="replace") for each in folder.rglob("*.json"))
    named = {digest for text in records for digest in re.findall(r"\b[0-9a-f]{64}\b", text)}
    for path, found in sorted(copies.items(), key=lambda each: -each[1].st_mtime):
        if path.name not in named:
            room -= found.st_size
            if room < 0 or found.st_mtime < earliest:
                path.unlink(missing_ok=True)


def retention_start() -> float:
    return time.time() - RETENTION_DAYS * 86400
