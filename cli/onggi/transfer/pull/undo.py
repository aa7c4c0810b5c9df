"""`pull --undo` and `--redo`. Each is a journal entry of its own, which reverses an earlier one.

The baseline is reversed too, so the sandbox's work counts as new again. Neither command needs a
workspace, and the workspace may be gone. So an undo keeps what it removes: files in a folder, and
commits under refs.
"""

import os
import re
import shutil
import time
from collections.abc import Callable
from pathlib import Path

from onggi.errors import OnggiError, UsageError
from onggi.state.failures import reported
from onggi.transfer import moves, plumbing
from onggi.transfer.baseline.contents import Contents
from onggi.transfer.baseline.record import Baseline
from onggi.transfer.journal import retention, store
from onggi.transfer.journal.store import Entry
from onggi.transfer.locks import exclusive
from onggi.transfer.pull.apply import checkout_guard, extras_journal, tree_writer
from onggi.transfer.pull.apply.journal import Journal
from onggi.transfer.pull.outcome import STAGED, Outcome, Report
from onggi.transfer.refs import KEPT, short
from onggi.ui.reporter import note
from onggi_common.home.flush import flush_folder
from onggi_common.trees import git
from onggi_common.trees.files import DIRECTORY, digest
from onggi_common.trees.git import Repository, TreeError, records, terminated
from onggi_common.trees.repositories import INTENT_TO_ADD, SYMBOLIC
from onggi_common.trees.state import FILES, Edits

_UNDONE = f"{KEPT}undone-"

# The caller's check, which raises an error to refuse the reversal of a pull with this baseline.
Check = Callable[[Baseline], None]


def pulled_tree(directory: Path) -> Path | None:
    """Gives the nearest directory, from this one up, that was ever pulled into."""
    with reported():
        moves.follow(directory)
    for each in (directory, *directory.parents):
        if store.folder_of(each).exists():
            return each
        if (each / ".git").exists():
            break
    return None


def undo(root: Path, check: Check | None = None) -> Report:
    with reported(), exclusive(root), store.held():
        journal = Journal(root)
        if finished := _finish(journal, redoes=False):
            return finished
        if journal.skip_empty_pull():
            raise UsageError(
                "The last pull changed nothing, so it leaves nothing to undo. Another "
                "`onggi pull --undo` takes back the pull before it."
            )
        last = next((each for each in store.in_effect(root) if not each[1].get("undoes")), None)
        if not last:
            raise UsageError(f"There is no pull to undo in {root}.")
        report = _Reversal(journal, root, *last).run(check)
    note(f"Took back the pull from {_about(*last)}. `onggi pull --redo` makes it again.")
    return report


def redo(root: Path, check: Check | None = None) -> Report:
    with reported(), exclusive(root), store.held():
        journal = Journal(root)
        if finished := _finish(journal, redoes=True):
            return finished
        last = next(store.in_effect(root), None)
        if not last or (last[1] and not last[1]["undoes"]):
            raise UsageError(f"There is no undo to redo in {root}.")
        report = _Reversal(journal, root, *last).run(check)
        retention.clear_saved(root, last[1])
    note(f"Put back what the undo had taken away of the pull from {_workspace(last[1])}.")
    return report


def _finish(journal: Journal, *, redoes: bool) -> Report | None:
    """Finishes or abandons an interrupted entry.

    If that entry is an earlier attempt at this same command, its report is given, and the caller
    reverses nothing more.
    """
    entry = next(map(store.load, journal.pending()), {})
    if entry.get("undoes") and entry.get("redoes", False) == redoes and journal.recover():
        note(f"Finished the {'redo' if redoes else 'undo'} that was interrupted.")
        return Report(saved=entry.get("saved"))
    if redoes and not entry.get("undoes"):
        return None
    try:
        journal.recover()
    except (OnggiError, TreeError, OSError):
        # An entry that cannot be finished can still be reversed.
        journal.abandon()
    return None


def _workspace(entry: Entry) -> str:
    baseline = store.baseline_of(entry)
    return baseline.name or baseline.workspace_id[:8]


def _about(folder: Path, entry: Entry) -> str:
    moment = time.localtime(entry.get("time") or (folder / store.FILE).stat().st_mtime)
    return f"{_workspace(entry)}, of {time.strftime('%Y-%m-%d %H:%M', moment)}"


class _Reversal:
    def __init__(self, journal: Journal, root: Path, folder: Path, entry: Entry) -> None:
        if not entry:
            raise OnggiError(
                f"The journal's last entry is damaged, so nothing was changed. The files that it "
                f"replaced are in {folder / 'blobs'}, and `git reflog` has the earlier commits."
            )
        self._journal, self._root, self._folder, self._entry = journal, root, folder, entry
        self._redoes = bool(entry["undoes"])
        self._outcome = Outcome(report=Report(reversal=True))
        self._report = self._outcome.report
        self._kept_prefixes: dict[str, str] = {}

    def run(self, check: Check | None) -> Report:
        entry, root, outcome = self._entry, self._root, self._outcome
        baseline = store.baseline_of(entry)
        if check:
            check(baseline)
        checkout_guard.check(root, entry)
        outcome.taken.update(entry["base"])
        with self._journal.draft(pulling=False) as draft:
            for section, before in entry["before"].items():
                present = tree_writer.present(root, section, before)
                differing = {name: now for name, now in present.items() if now != before[name]}
                if section == FILES:
                    for path in self._gather(differing, draft / "blobs"):
                        self._report.refused[path] = "its earlier content is no longer kept"
                        outcome.taken[FILES].pop(path, None)
                        del differing[path]
                self._reverse(section, differing)
            if self._report.saved:
                flush_folder(Path(self._report.saved))
            if baseline.read():  # The restored files may be the base of a line merge again.
                based = store.contents(outcome.taken[FILES]).values()
                Contents(baseline.workspace_id).keep(draft / "blobs" / each for each in based)
            undoes = self._folder.name
            for name in self._journal.commit(draft, outcome, baseline, undoes, redoes=self._redoes):
                self._report.refused[name] = f"something is in the way; {self._folder} has it"
        tree_writer.restore_modes(root, entry["modes"])
        return self._report

    def _gather(self, paths: Edits, blobs: Path) -> list[str]:
        """Collects the earlier content of these paths, and gives those whose content is gone."""
        entry, lacking = self._entry, {}
        for path, name in store.contents({at: entry["before"][FILES][at] for at in paths}).items():
            sources = [self._folder / "blobs" / name]
            if entry.get("saved"):
                sources.append(Path(entry["saved"], "files", path))
            source = next((each for each in sources if _holds(each, name)), None)
            if not source:
                lacking[path] = name
            elif not (blobs / name).exists():
                os.link(source, blobs / name)
        for path, (repository, name) in store.committed(self._root, entry, lacking).items():
            with (blobs / lacking.pop(path)).open("wb") as file:
                for _, blocks in plumbing.read_blobs(repository, [name]):
                    file.writelines(blocks)
        return list(lacking)

    def _reverse(self, section: str, present: Edits) -> None:
        before, after = self._entry["before"][section], self._entry["after"][section]
        kind, _, prefix = section.partition(":")
        for name, now in present.items():
            self._outcome.write(section, name, now, before[name])
            _add_to_report(self._report, section, name, now, before[name], self._redoes)
        # A redo need not save what it replaces, which the pull's own entry holds, unless it has
        # changed.
        going = {
            name: now
            for name, now in present.items()
            if now and (now != after[name] or not (self._redoes or kind == "control"))
        }
        if kind == "index":
            self._keep_staged(prefix, going)
        for name, now in going.items():
            if kind == "refs" and SYMBOLIC not in now and not name.startswith(KEPT):
                kept = self._keep(prefix, name.removeprefix("refs/"), now)
                self._report.refs[prefix + short(name)] += (
                    f"; the tip that it had is kept as {kept}"
                )
            elif kind == "files" and now != DIRECTORY:
                shutil.copy2(self._root / name, self._place(f"files/{name}"), follow_symlinks=False)
            elif kind == "control":
                self._place(f"git/{prefix}{name}").write_bytes(os.fsencode(now))

    def _keep_staged(self, prefix: str, going: dict[str, str]) -> None:
        """Saves the staged content as a tree under a ref, since git would otherwise prune it."""
        repository = Repository.at(self._root / prefix)
        if going and repository.git("rev-parse", "-q", "--verify", "HEAD", absent_ok=True):
            staged = repository.git("diff-index", "--cached", "--name-only", "-z", "HEAD", "--")
            going = {path: going[path] for path in records(staged, "\0") if path in going}
        lines = [
            f"{mode} {name} 0\t{path}{'' if stage == '0' else f'~{stage}'}"
            for path, entry in going.items()
            for flags, mode, name, stage in (line.split(" ") for line in entry.splitlines())
            if INTENT_TO_ADD not in flags
        ]
        if lines:
            index = self._folder / "index"
            index.unlink(missing_ok=True)
            env, top = {"GIT_INDEX_FILE": str(index)}, repository.directory
            git.git(
                top, "update-index", "-z", "--index-info", stdin=terminated(lines, "\0"), env=env
            )
            tree = git.git(top, "write-tree", "--missing-ok", env=env).strip()
            index.unlink()
            self._report.refs[f"{prefix}{STAGED}"] = f"kept as {self._keep(prefix, 'staged', tree)}"

    def _keep(self, prefix: str, name: str, object_id: str) -> str:
        if prefix not in self._kept_prefixes:
            taken = git.git(self._root / prefix, "for-each-ref", "--format=%(refname)", KEPT)
            number = max(map(int, re.findall(rf"{_UNDONE}(\d+)/", taken)), default=0) + 1
            self._kept_prefixes[prefix] = f"{_UNDONE}{number}/"
        self._outcome.write(
            f"refs:{prefix}", kept := self._kept_prefixes[prefix] + name, None, object_id
        )
        return kept

    def _place(self, path: str) -> Path:
        self._report.saved = self._report.saved or str(store.new_saved_folder())
        place = Path(self._report.saved, path)
        place.parent.mkdir(parents=True, exist_ok=True)
        return place


def _holds(path: Path, name: str) -> bool:
    return path.is_file() and not path.is_symlink() and digest(str(path)) == name


def _add_to_report(
    report: Report, section: str, name: str, now: str | None, old: str | None, redoes: bool
) -> None:
    kind, _, prefix = section.partition(":")
    if section == FILES and {now, old} != {None, DIRECTORY}:
        (report.updated if now and old else report.created if old else report.deleted).append(name)
    elif extras_journal.owns(section):
        report.brought |= extras_journal.describe(section, name, old)
    elif kind == "index":
        report.staged.append(prefix + name)
    elif kind == "refs" and not name.startswith(KEPT):
        at = old and (short(old) if SYMBOLIC in old else old[:10])
        how = f"at {at} again" if redoes else f"back at {at}"
        report.refs[prefix + short(name)] = how if old else "removed"
