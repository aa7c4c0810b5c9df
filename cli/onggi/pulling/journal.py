"""Every pull and undo is written down, with both sides of each change, before it changes anything.

An entry is a numbered folder: `entry.json`, and `blobs/` with contents by digest. Carrying one out
can be repeated, so the next command finishes what a crash cut short. A thing that holds neither
its old nor its new value was edited meanwhile: it is left alone, and the next pull merges it.
"""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from onggi.errors import OnggiError
from onggi.pulling import writing
from onggi.pulling.contents import digest_of
from onggi.pulling.exchanged import Exchanged
from onggi.pulling.outcome import Outcome
from onggi.sync.unignoring import holding_back
from onggi.template_guard import watching
from onggi_common.home.paths import state_directory
from onggi_common.trees.files import digest, has_content
from onggi_common.trees.state import FILES, load_record, save_record
from onggi_common.trees.wire import exchange_name


def folder_of(root: Path) -> Path:
    return state_directory() / "pulls" / exchange_name(str(root))


def refuse_unfinished(root: Path) -> None:
    """Half of a pull is no state to send anywhere."""
    if any(folder_of(root).glob("[0-9]*/pending")):
        raise OnggiError(f"A pull into {root} was interrupted. Run `onggi pull` to finish it.")


class Journal:
    def __init__(self, root: Path) -> None:
        self._root = root
        self._folder = folder_of(root)
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)

    @contextmanager
    def draft(self) -> Iterator[Path]:
        """A folder for the next entry, which goes unless `commit` takes it."""
        for leftover in self._folder.glob("draft-*"):
            shutil.rmtree(leftover)
        folder = Path(tempfile.mkdtemp(prefix="draft-", dir=self._folder))
        (folder / "blobs").mkdir()
        try:
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)

    def last_pull(self) -> tuple[Path, dict[str, Any]] | None:
        """The latest one that has not been undone."""
        undone = set()
        for folder in reversed(self._entries()):
            entry = load_record(folder / "entry.json")
            if entry["undoes"]:
                undone.add(entry["undoes"])
            elif folder.name not in undone:
                return folder, entry
        return None

    def commit(
        self, draft: Path, outcome: Outcome, exchanged: Exchanged, undoes: str | None = None
    ) -> list[str]:
        """Returns what was left alone."""
        if not (undoes or any(outcome.after.values())):
            exchanged.move(outcome.taken)
            return []
        for path, value in outcome.before[FILES].items():
            if value and has_content(value):
                shutil.copyfile(self._root / path, copy := draft / "blobs" / "arriving")
                if digest(str(copy)) != digest_of(value):
                    raise OnggiError(f"{path} is being written, so nothing was changed. Try again.")
                copy.replace(copy.with_name(digest_of(value)))
        for blob in (draft / "blobs").iterdir():
            with blob.open("rb") as file:
                os.fsync(file.fileno())
        base = exchanged.state()
        sections = {*outcome.after, *outcome.taken}
        touched = {name: outcome.after[name] | outcome.taken[name] for name in sections}
        save_record(
            draft / "entry.json",
            exchanged=exchanged.to_json(),
            before=outcome.before,
            after=outcome.after,
            taken=outcome.taken,
            base={at: {n: base.get(at, {}).get(n) for n in names} for at, names in touched.items()},
            modes=writing.modes(self._root, outcome.before[FILES]),
            undoes=undoes,
        )
        (draft / "pending").touch()
        number = max((int(each.name) for each in self._entries()), default=0) + 1
        return self._carry_out(draft.rename(self._folder / f"{number:06}"))

    def recover(self) -> bool:
        """Whether there was an interrupted entry to finish."""
        pending = sorted(self._folder.glob("[0-9]*/pending"))
        for marker in pending:
            self._carry_out(marker.parent)
        return bool(pending)

    def abandon(self) -> None:
        for marker in self._folder.glob("[0-9]*/pending"):
            marker.unlink()

    def _entries(self) -> list[Path]:
        return sorted(self._folder.glob("[0-9]*"))

    def _carry_out(self, folder: Path) -> list[str]:
        entry, root, left = load_record(folder / "entry.json"), self._root, []
        before, after, taken = entry["before"], entry["after"], entry["taken"]
        with watching(root, after.get(FILES, {})), holding_back(root, after.get(FILES, {})):
            # Files, then the index, then refs, as git's own checkout does.
            for section in sorted(filter(after.get, after), key=lambda name: (name != FILES, name)):
                old, new = before[section], after[section]
                if section == FILES:
                    draft_name = f".onggi-pull-{folder.name}.tmp"
                    stale = writing.write_files(root, old, new, folder / "blobs", draft_name)
                else:
                    now = writing.present(root, section, new)
                    stale = {name for name in new if now[name] not in (old[name], new[name])}
                    if edits := {name: new[name] for name in new if now[name] == old[name]}:
                        writing.write_section(root, section, old, edits)
                for name in stale:
                    left.append(name)
                    if not entry["undoes"]:
                        self._forget(taken.get(section, {}), name)
        Exchanged(**entry["exchanged"]).move(taken)
        (folder / "pending").unlink()
        return left

    @staticmethod
    def _forget(taken: dict[str, str | None], name: str) -> None:
        taken.pop(name, None)
        if name.endswith(".from-sandbox"):  # it stood for another path
            for stem in (name.rsplit(".", 1)[0], name.rsplit(".", 2)[0]):
                taken.pop(stem, None)
