"""Imports what git holds besides branches and files, and reports what stays in the workspace.

Stashes are added to the local stash list. A linked worktree's edits and a detached HEAD's commits
each get a branch. They get no worktree, since that would lie outside the project or would put its
agent settings in force.
"""

import itertools
import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from onggi.connection.helper import malformed_reply
from onggi.text import counted, printable
from onggi.transfer.baseline.record import Baseline
from onggi.transfer.pull.apply import extras_journal, tree_writer
from onggi.transfer.pull.extras import new_repositories, stash_guard
from onggi.transfer.pull.helper import Incoming, PullHelper
from onggi.transfer.pull.merge.filters import Filters
from onggi.transfer.pull.outcome import Outcome
from onggi.transfer.pull.quarantine import Quarantine
from onggi.transfer.pull.remote_extras import Extras, Tip
from onggi.transfer.refs import KEPT, all_refs, head_commit, in_worktrees, short
from onggi_common.home.files import flush
from onggi_common.sync.names import fold
from onggi_common.trees import config, lfs, stashes
from onggi_common.trees.files import Disk
from onggi_common.trees.git import Repository
from onggi_common.trees.repositories import tips
from onggi_common.trees.state import FILES, Section, State, changed, parents, prefixes

# This is limited because each stash needs a git process, and each branch a line in the report.
_MOST_AT_ONCE = 200
_MOST_NAMED = 10
_LONGEST_MESSAGE = 200
_LONGEST_STEM = 80


class ExtrasImporter:
    def __init__(
        self,
        helper: PullHelper,
        incoming: Incoming,
        baseline: Baseline,
        scratch: Path,
        outcome: Outcome,
    ) -> None:
        self._helper, self._incoming, self._scratch = helper, incoming, scratch
        self._root, self._baseline = Path(baseline.source), baseline
        self._outcome, self._report = outcome, outcome.report

    def bring(self, base: State, quarantines: dict[str, Quarantine]) -> None:
        """This may add a repository to `quarantines`.

        The caller then accepts all of their objects.
        """
        extras = self._incoming.extras
        for prefix in sorted(prefixes(base) & extras.tips.keys()):
            there = extras.stashes[prefix] or extras.tips[prefix] or self._incoming.lfs.get(prefix)
            if there and Disk(self._root).lstat(f"{prefix}.git"):
                repository = Repository.at(self._root / prefix)
                self._import(repository, prefix, extras, tips(base, prefix), quarantines)
        for prefix in sorted(self._incoming.new_repositories.keys() & extras.tips.keys()):
            # A submodule that was set up there is reported under another name, and its files stay
            # there.
            if f"{prefix}.git" in self._report.skipped:
                self._add_new_repository(
                    prefix, extras, changed(base, self._incoming.changes).get(FILES, {})
                )
        self._name_the_rest(extras)

    def _add_new_repository(self, prefix: str, extras: Extras, files: Section) -> None:
        new, name = self._incoming.new_repositories[prefix], f"{prefix}.git"
        if reason := new_repositories.obstacle(self._root, prefix, new, files, self._outcome):
            self._report.skipped[name] += f" (it cannot come, as {reason})"
            return
        top = Path(tempfile.mkdtemp(dir=self._scratch))
        repository = new_repositories.build(self._helper, top, prefix, new)
        # The new repository is not in the tree yet, so its extras are written without the journal.
        rest, objects = Outcome(report=self._report), {prefix: Quarantine(repository, top)}
        importer = ExtrasImporter(self._helper, self._incoming, self._baseline, top, rest)
        importer._import(repository, prefix, extras, tips(new.state, prefix), objects)
        objects[prefix].accept()
        for section, edits in rest.after.items():
            tree_writer.write_section(top, section, rest.before[section], edits)
        self._outcome.write(f"history:{prefix}", name, None, extras_journal.shelve(repository))
        self._outcome.taken[f"repository:{prefix}"]["format"] = new.object_format
        for section, values in new.state.items():
            self._outcome.taken[section].update(values)
        del self._report.skipped[name]
        self._report.brought[name] = "the history of a repository that was made there"

    def _import(
        self,
        repository: Repository,
        prefix: str,
        extras: Extras,
        have: set[str],
        quarantines: dict[str, Quarantine],
    ) -> None:
        brought = extras_journal.read_brought(repository)
        stashed = [commit for commit in extras.stashes[prefix] if commit not in brought]
        loose = [tip for tip in extras.tips[prefix] if tip.commit not in brought]
        if max(len(stashed), len(loose)) > _MOST_AT_ONCE:
            reason = f"{_MOST_AT_ONCE} come at a time; pull again for the rest"
            self._report.skipped[f"{prefix}.git (stashes and worktrees)"] = reason
            stashed, loose = stashed[:_MOST_AT_ONCE], loose[:_MOST_AT_ONCE]
        if want := {*stashed, *(tip.commit for tip in loose)}:
            if prefix not in quarantines:
                quarantines[prefix] = Quarantine(repository, self._scratch)
            objects = quarantines[prefix]
            for commit, path in self._fetch(repository, prefix, objects, want, have).items():
                name = next((tip.place or commit for tip in loose if tip.commit == commit), None)
                self._report.skipped[name or extras_journal.stash_label(prefix, commit)] = (
                    f"it holds {prefix}{path} without your git filter; copy its files with "
                    "`onggi sync down`"
                )
                want.remove(commit)
            loose = [tip for tip in loose if tip.commit in want]
            messages = {at: extras.stashes[prefix][at] for at in stashed if at in want}
            for commit in self._guarded(repository, prefix, objects, list(messages)):
                loose.append(Tip("stash", "", commit, edits=True, head=None))
                del messages[commit]
            self._stash(repository, prefix, messages)
            self._branch(repository, prefix, loose, brought, objects)
        self._fetch_lfs(repository, prefix)

    def _fetch(
        self, repository: Repository, prefix: str, into: Quarantine, want: set[str], have: set[str]
    ) -> Section:
        """Fetches the commits, except those with a file that bypassed a local filter.

        It gives each commit that it left out, with the path of such a file.
        """
        held: Section = {}
        if Filters(repository, into).names:
            # A pack can only be accepted whole, so the check uses a quarantine that is thrown away.
            trial = Quarantine(repository, self._scratch)
            trial.fetch(self._helper, prefix, want, have)
            held = Filters(repository, trial).unfiltered(want)
        if rest := want - held.keys():
            into.fetch(self._helper, prefix, rest, have)
        if set(into.kinds(rest).values()) - {"commit"}:
            raise malformed_reply()
        return held

    def _guarded(
        self, repository: Repository, prefix: str, objects: Quarantine, stashed: list[str]
    ) -> list[str]:
        if not stashed:
            return []
        moves = {"": self._outcome.after.get(f"refs:{prefix}", {})}
        head = head_commit(changed({"": all_refs(repository)}, moves)[""])
        return [
            at for at in stashed if stash_guard.is_guarded(self._root, prefix, objects, at, head)
        ]

    def _stash(self, repository: Repository, prefix: str, stashed: Section) -> None:
        here = stashes.read(repository)
        for commit, message in stashed.items():
            self._outcome.write(f"brought:{prefix}", commit, None, "stash")
            if commit not in here:
                # The message is normalised as git will store it, or the journal would not recognise
                # the stash.
                text = " ".join(printable(message[:_LONGEST_MESSAGE]).split()) or "stash"
                self._outcome.write(
                    f"stash:{prefix}", commit, None, text + extras_journal.STASH_SUFFIX
                )
                self._report.brought[extras_journal.stash_label(prefix, commit)] = text

    def _branch(
        self,
        repository: Repository,
        prefix: str,
        loose: list[Tip],
        brought: Section,
        objects: Quarantine,
    ) -> None:
        if not loose:
            return
        section, here = f"refs:{prefix}", all_refs(repository)
        planned = self._outcome.after.get(section, {})
        in_use = {
            fold(name) for name in (*here, *planned, *self._incoming.changes.get(section, {}))
        }
        in_use |= {parent for name in in_use for parent in parents(name)}
        busy = in_worktrees(repository) | planned.keys()
        # These are the branches that earlier pulls made for a worktree, and that nobody has used
        # since.
        earlier = {
            origin: name
            for commit, (name, _, origin) in ((at, brought[at].partition(" ")) for at in brought)
            if here.get(name) == commit and name not in busy
        }
        for tip in loose:
            origin = f"{self._baseline.workspace_id} {tip.place or tip.commit}"
            name = earlier.pop(origin, None) or next(
                each for each in _branch_names(tip.name) if fold(each) not in in_use
            )
            in_use.add(fold(name))
            if old := here.get(name):
                # The old commit is forgotten, so that it is pulled again if the worktree returns to
                # it.
                self._outcome.write(f"brought:{prefix}", old, brought[old], None)
                if not objects.leads_to(old, tip.commit):
                    self._outcome.write(section, KEPT + old, here.get(KEPT + old), old)
            self._outcome.write(section, name, old, tip.commit)
            self._outcome.write(f"brought:{prefix}", tip.commit, None, f"{name} {origin}")
            label = short(name) + (f" (in {prefix})" if prefix else "")
            self._report.brought[label] = f"a branch with {_contents(tip)}"

    def _fetch_lfs(self, repository: Repository, prefix: str) -> None:
        """Stores missing LFS objects.

        They have no effect until a commit names them, so an undo leaves them.
        """
        if not (offered := self._incoming.lfs.get(prefix)):
            return
        store = lfs.directory(repository, entries := config.read_entries(repository))
        if not (lacking := lfs.lacking(store, offered)):
            return
        (folder := self._scratch / "lfs").mkdir(exist_ok=True)
        arrived = self._helper.lfs_objects(prefix, lacking, folder)
        sound = [object_id for object_id, digest in arrived.items() if object_id == digest]
        for object_id in sound:
            _store(folder / object_id, store / lfs.place(object_id))
        if sound:
            is_set_up = "filter.lfs.clean" in dict(entries)
            advice = "" if is_set_up else "; run `git lfs install` before you commit or push"
            self._report.brought[f"{prefix}.git/lfs"] = (
                counted(len(sound), "Git LFS object") + advice
            )
        for object_id in arrived.keys() - sound:
            reason = "this Git LFS object does not match its hash; see `git lfs fsck` there"
            self._report.refused[f"{prefix}.git/lfs/objects/{lfs.place(object_id)}"] = reason

    def _name_the_rest(self, extras: Extras) -> None:
        remade = "a tool can make it again; have git ignore it, or add it there"
        untracked = {}
        for name, path in extras.left_files([self._root]).items():
            command = extras.copy_command(path, self._baseline)
            why = (
                "it is outside the project"
                if path.startswith(("~/", "/"))
                else "git does not track it"
            )
            untracked[name] = why + (command and f"; to copy it: {command}")
        for reasons in (
            extras.stranded,
            dict.fromkeys(extras.rebuildable, remade),
            untracked,
        ):
            for number, name in enumerate(itertools.islice(reasons, _MOST_NAMED), 1):
                rest = len(reasons) - number if number == _MOST_NAMED else 0
                self._report.skipped[f"{name} and {rest:,} more" if rest else name] = reasons[name]


def _branch_names(name: str) -> Iterator[str]:
    stem = re.sub(r"[^\w]+", "-", name[:_LONGEST_STEM], flags=re.ASCII).strip("-") or "worktree"
    yield (first := f"refs/heads/{stem}-from-sandbox")
    yield from (f"{first}-{number}" for number in itertools.count(2))


def _contents(tip: Tip) -> str:
    if tip.edits and not tip.place:
        return (
            "a stash that changes agent settings or another guarded file; review it, then give it "
            "to `git stash apply`"
        )
    if tip.edits:
        return f"the worktree {tip.place}, whose uncommitted edits are its last commit"
    return f"the worktree {tip.place}" if tip.place else "commits that were left on a detached HEAD"


def _store(arrived: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = Path(shutil.move(arrived, target.with_name(f"tmp_{os.getpid()}")))
    flush(draft)
    draft.replace(target)
