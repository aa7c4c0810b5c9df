"""Records every pull, undo and redo, with the old and new value of each change, then applies it.

Applying an entry can safely be repeated, so the next command finishes what a crash cut short. An
item that holds neither its old nor its new value was edited meanwhile. It is left alone, and the
next pull merges it. An undo reverses a pull's entry, and a redo reverses an undo's.
"""

import contextlib
import itertools
import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from onggi.errors import OnggiError
from onggi.state import places
from onggi.templates.guard import watching
from onggi.transfer.baseline.contents import prune_copies
from onggi.transfer.baseline.record import Baseline
from onggi.transfer.guards.gitignore import holding_back
from onggi.transfer.journal import retention, store
from onggi.transfer.journal.store import Entry
from onggi.transfer.pull.apply import checkout_guard, tree_writer
from onggi.transfer.pull.outcome import Outcome
from onggi.transfer.refs import head_commit
from onggi.ui.reporter import warn
from onggi_common.home.files import flush
from onggi_common.home.flush import flush_folder, flush_paths
from onggi_common.trees.files import Disk, digest, is_contained
from onggi_common.trees.git import Repository
from onggi_common.trees.state import FILES, Changes, parents, prefixes


class Journal:
    def __init__(self, root: Path) -> None:
        self._root = root
        self._folder = store.folder_of(root)
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        # This file exists if the last pull failed or was refused, and so has no entry.
        self._no_entry = self._folder / "fruitless"

    @contextlib.contextmanager
    def draft(self, *, pulling: bool = True) -> Iterator[Path]:
        """Gives a folder for the next entry. It is removed unless `commit` has taken it."""
        for leftover in self._folder.glob("draft-*"):
            shutil.rmtree(leftover, ignore_errors=True)
        if pulling:
            self._no_entry.touch()
        folder = Path(tempfile.mkdtemp(prefix="draft-", dir=self._folder))
        (folder / "blobs").mkdir()
        try:
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)

    def skip_empty_pull(self) -> bool:
        """Tells whether the last pull left no entry, and clears that mark for the next call."""
        found = self._no_entry.exists()
        self._no_entry.unlink(missing_ok=True)
        return found

    def commit(
        self,
        draft: Path,
        outcome: Outcome,
        baseline: Baseline,
        undoes: str | None = None,
        *,
        redoes: bool = False,
    ) -> list[str]:
        """Records the outcome and applies it. Gives the names that were left alone."""
        report = outcome.report
        conflicted = report.conflicts and any(outcome.taken.values())
        if not (undoes or conflicted or any(outcome.after.values())):
            baseline.record_pull(outcome.taken)
            if not (report.conflicts or report.refused):
                self._no_entry.unlink(missing_ok=True)
            return []
        # An undo needs no copies here, since it saves what it removes where the user can find it.
        contained = [] if undoes else self._copy_replaced(draft / "blobs", outcome)
        base = baseline.state()
        sections = {*outcome.after, *outcome.taken}
        touched = {name: outcome.after[name] | outcome.taken[name] for name in sections}
        refs = {at: base.get(f"refs:{at}", {}) for at in prefixes(base)}
        store.entry_file(draft).write(
            exchanged=baseline.to_json(),
            before=outcome.before,
            after=outcome.after,
            taken=outcome.taken,
            base={at: {n: base.get(at, {}).get(n) for n in names} for at, names in touched.items()},
            modes=tree_writer.modes(self._root, outcome.before[FILES]),
            commits={at: head_commit(each) for at, each in refs.items() if "HEAD" in each},
            branches=checkout_guard.branches(
                self._root, outcome, prefixes(outcome.after) | set(refs)
            ),
            contained=contained,
            saved=report.saved,
            time=time.time(),
            undoes=undoes,
            redoes=redoes,
        )
        (draft / "pending").touch()
        flush_folder(draft)
        number = max((int(each.name) for each in store.listed(self._folder)), default=0) + 1
        folder = draft.rename(self._folder / f"{number:06}")
        self._no_entry.unlink(missing_ok=True)
        flush(self._folder)
        places.remember(self._root)
        left = self._carry_out(folder)
        if not undoes:
            # This pull may have brought back what the undos just before it had saved.
            earlier = map(store.load, store.listed(self._folder)[-2::-1])
            for undo in itertools.takewhile(lambda entry: entry.get("undoes"), earlier):
                retention.clear_saved(self._root, undo)
            retention.prune_journals(self._folder)
            prune_copies(baseline.workspace_id)
        return left

    def pending(self) -> list[Path]:
        return list(filter(store.is_pending, store.listed(self._folder)))

    def recover(self) -> bool:
        """Finishes the interrupted entries, and tells whether it finished any."""
        finished = False
        for folder in self.pending():
            entry = store.load(folder)
            arriving = set(store.contents(entry.get("after", {}).get(FILES, {})).values())
            blobs = (folder / "blobs" / name for name in arriving)
            if entry and all(each.exists() and digest(str(each)) == each.name for each in blobs):
                self._carry_out(folder)
                finished = True
            else:
                warn(
                    "The journal of an interrupted pull is damaged, so a new pull takes its place."
                )
                self._close(folder, entry)
        return finished

    def abandon(self) -> None:
        for folder in self.pending():
            self._close(folder, store.load(folder))

    def _copy_replaced(self, blobs: Path, outcome: Outcome) -> list[str]:
        """Copies the files that will be replaced.

        Gives those whose new content contains the old.
        """
        contained, arriving = [], store.contents(outcome.after[FILES])
        for path, name in store.contents(outcome.before[FILES]).items():
            shutil.copyfile(self._root / path, copy := blobs / "arriving")
            if digest(str(copy)) != name:
                raise OnggiError(f"{path} is being written, so nothing was changed. Try again.")
            if path in arriving and is_contained(copy, blobs / arriving[path]):
                contained.append(path)
            copy.replace(blobs / name)
        return contained

    def _carry_out(self, folder: Path) -> list[str]:
        entry = store.load(folder)
        try:
            left = self._write(folder, entry)
        except OSError as error:
            self._tidy(folder, entry)
            raise OnggiError(
                f"{error}. Only a part of the changes was made. Put that right and run `onggi "
                "pull` to make the rest, or take them back with `onggi pull --undo`."
            ) from error
        # Without this, a power cut could leave empty files that the new baseline would count as
        # edits.
        self._flush(entry["after"])
        store.baseline_of(entry).record_pull(entry["taken"])
        (folder / "pending").unlink()
        self._drop_arrived(folder, entry)
        return left

    def _write(self, folder: Path, entry: Entry) -> list[str]:
        root, left = self._root, []
        before, after, taken = entry["before"], entry["after"], entry["taken"]
        with watching(root, after.get(FILES, {})), holding_back(root, after.get(FILES, {})):
            # The order is files, then the index, then refs, as in git's own checkout.
            for section in sorted(filter(after.get, after), key=lambda name: (name != FILES, name)):
                old, new = before[section], after[section]
                if section == FILES:
                    stale = tree_writer.write_files(root, old, new, folder / "blobs", _part(folder))
                else:
                    now = tree_writer.present(root, section, new)
                    stale = {name for name in new if now[name] not in (old[name], new[name])}
                    if edits := {name: new[name] for name in new if now[name] == old[name]}:
                        tree_writer.write_section(root, section, old, edits)
                for name in stale:
                    left.append(name)
                    if not entry["undoes"]:
                        _withdraw(taken.get(section, {}), name)
        return left

    def _flush(self, after: Changes) -> None:
        if files := after.get(FILES):
            flush_paths(self._root, files)
        for prefix in prefixes({section: None for section in after if after[section]}):
            if (self._root / prefix / ".git").exists():
                repository = Repository.at(self._root / prefix)
                own = ("index", "HEAD", *after.get(f"control:{prefix}", ()))
                flush_paths(repository.git_directory, own)
                if refs := after.get(f"refs:{prefix}"):
                    flush_paths(repository.common_directory, ("packed-refs", *refs))

    def _close(self, folder: Path, entry: Entry) -> None:
        """Gives up on an unfinished entry, and frees the disk space that its undo will need."""
        if entry:
            self._tidy(folder, entry)
            self._drop_arrived(folder, entry)
        (folder / "pending").unlink()

    def _tidy(self, folder: Path, entry: Entry) -> None:
        """Removes a half-written file, and the folders that were made for it alone."""
        paths = entry["after"].get(FILES, {})
        folders = {"", *(each for path in paths for each in parents(path))}
        for each in filter(Disk(self._root).is_directory, sorted(folders, reverse=True)):
            with contextlib.suppress(OSError):
                (self._root / each / _part(folder)).unlink(missing_ok=True)
                if each and each not in entry["modes"]:
                    (self._root / each).rmdir()

    @staticmethod
    def _drop_arrived(folder: Path, entry: Entry) -> None:
        replaced = set(store.contents(entry["before"].get(FILES, {})).values())
        for blob in folder.glob("blobs/*"):
            if blob.name not in replaced:
                os.unlink(blob)


def _part(folder: Path) -> str:
    """Gives the temporary name under which each file is written before it is moved into place."""
    return f".onggi-pull-{folder.name}.tmp"


def _withdraw(taken: dict[str, str | None], name: str) -> None:
    taken.pop(name, None)
    # This copy was saved in place of another path, which is then not taken either.
    if name.endswith(".from-sandbox"):
        for stem in (name.rsplit(".", 1)[0], name.rsplit(".", 2)[0]):
            taken.pop(stem, None)
