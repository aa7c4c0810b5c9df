"""`pull --undo`: a journal entry of its own, which puts back what the last pull changed.

The base goes back too, so the sandbox's work counts as new again. It needs no workspace.
"""

import os
import shutil
import tempfile
import time
from pathlib import Path

from onggi.errors import UsageError
from onggi.pulling import plumbing, staged, writing
from onggi.pulling.branches import KEPT, short
from onggi.pulling.contents import digest_of
from onggi.pulling.exchanged import Exchanged
from onggi.pulling.journal import Journal, folder_of
from onggi.pulling.outcome import Outcome, Report
from onggi.trees.git import reported
from onggi.trees.locking import exclusive
from onggi_common.home.paths import state_directory
from onggi_common.trees.files import DIRECTORY, has_content
from onggi_common.trees.git import TreeError
from onggi_common.trees.repositories import SYMBOLIC
from onggi_common.trees.state import FILES


def pulled_tree(directory: Path) -> Path:
    """The nearest directory, from this one up, that was ever pulled into."""
    for each in (directory, *directory.parents):
        if folder_of(each).exists():
            return each
        if (each / ".git").exists():
            break
    raise UsageError(f"There is no pull to undo in {directory}.")


def undo(root: Path) -> Report:
    with reported(), exclusive(root):
        journal = Journal(root)
        try:
            journal.recover()
        except (TreeError, OSError):  # what cannot be finished can still be put back
            journal.abandon()
        if not (last := journal.last_pull()):
            raise UsageError(f"There is no pull to undo in {root}.")
        folder, entry = last
        outcome = Outcome()
        outcome.taken.update(entry["base"])
        with journal.draft() as draft:
            for section, before in entry["before"].items():
                for name, now in writing.present(root, section, before).items():
                    old = before[name]
                    if now == old:
                        continue
                    if now and now != entry["after"][section][name]:
                        _save(root, section, name, now, outcome)
                    if section == FILES and old and has_content(old):
                        shutil.copy(folder / "blobs" / digest_of(old), draft / "blobs")
                    outcome.write(section, name, now, old)
                    _tell(outcome.report, section, name, now, old)
            exchanged = Exchanged(**entry["exchanged"])
            for name in journal.commit(draft, outcome, exchanged, undoes=folder.name):
                outcome.report.refused[name] = f"something is in the way; {folder} has its content"
        writing.restore_modes(root, entry["modes"])
    return outcome.report


def _tell(report: Report, section: str, name: str, now: str | None, old: str | None) -> None:
    kind, _, prefix = section.partition(":")
    if section == FILES and {now, old} != {None, DIRECTORY}:
        (report.updated if now and old else report.created if old else report.deleted).append(name)
    elif kind == "index":
        report.staged.append(prefix + name)
    elif kind == "refs" and not name.startswith(KEPT):
        report.refs.setdefault(prefix + short(name), "restored" if old else "removed")


def _save(root: Path, section: str, name: str, now: str, outcome: Outcome) -> None:
    """Keeps something that was changed after the pull."""
    kind, _, prefix = section.partition(":")
    if kind == "refs" and SYMBOLIC not in now:
        outcome.write(section, KEPT + now, None, now)
        outcome.report.refs[prefix + short(name)] = f"restored; your later commits are {KEPT}{now}"
    elif kind == "files" and now != DIRECTORY:
        shutil.copy2(root / name, _place(outcome.report, f"files/{name}"), follow_symlinks=False)
    elif kind == "index" and "\n" not in now:
        for object_id in staged.blobs({name: now}):
            content = plumbing.blob(root / prefix, object_id) or b""
            _place(outcome.report, f"staged/{prefix}{name}").write_bytes(content)
    elif kind == "control":
        _place(outcome.report, f"git/{prefix}{name}").write_bytes(os.fsencode(now))


def _place(report: Report, path: str) -> Path:
    if not report.saved:
        (folders := state_directory() / "pulls" / "saved").mkdir(exist_ok=True)
        report.saved = tempfile.mkdtemp(prefix=time.strftime("%Y-%m-%d-%H%M%S-"), dir=folders)
    place = Path(report.saved, path)
    place.parent.mkdir(parents=True, exist_ok=True)
    return place
