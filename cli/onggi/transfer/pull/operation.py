"""Runs one pull. It fetches, checks and merges outside the tree, then has the journal apply it."""

import functools
from collections import defaultdict
from collections.abc import Collection, Iterable
from pathlib import Path
from tempfile import TemporaryDirectory

from onggi.connection.ssh import Ssh
from onggi.errors import OnggiError
from onggi.state.failures import reported
from onggi.transfer.baseline.contents import Contents, digest_of
from onggi.transfer.baseline.record import Baseline
from onggi.transfer.errors import unrelated_history
from onggi.transfer.journal import merges
from onggi.transfer.locks import exclusive
from onggi.transfer.pull import fork_points, protected_files
from onggi.transfer.pull.apply.journal import Journal
from onggi.transfer.pull.extras.importer import ExtrasImporter
from onggi.transfer.pull.helper import PullHelper
from onggi.transfer.pull.letter_case import ExactCaseDisk, case_variants
from onggi.transfer.pull.merge import held_edits, index_merge, open_merges
from onggi.transfer.pull.merge.branches import Branches
from onggi.transfer.pull.merge.commits import Commits
from onggi.transfer.pull.merge.files import FileMerge
from onggi.transfer.pull.merge.filters import Filters
from onggi.transfer.pull.merge.index_merge import IndexMerge
from onggi.transfer.pull.merge.layers import MergedValue
from onggi.transfer.pull.merge.sources import Sources
from onggi.transfer.pull.merge.working_tree import Committed, WorkingTree, read_ours
from onggi.transfer.pull.outcome import Outcome, Report
from onggi.transfer.pull.quarantine import Quarantine
from onggi.transfer.refs import head_commit, short
from onggi.ui.reporter import note
from onggi_common.trees.files import Disk, has_content
from onggi_common.trees.git import Repository
from onggi_common.trees.repositories import GITLINK, read_index, tips
from onggi_common.trees.state import FILES, Edits, Section, State, changed, owner_of, prefixes


def pull(ssh: Ssh, baseline: Baseline) -> Report:
    root = Path(baseline.source)
    with reported(), exclusive(root):
        journal = Journal(root)
        if journal.recover():
            note("Finished an earlier pull or undo that was interrupted.")
        if unresolved := merges.unresolved(root, baseline.state()):
            return Report(conflicts=unresolved)
        merges.settle(baseline)
        with journal.draft() as draft:
            with (
                PullHelper(ssh, baseline.directory) as helper,
                TemporaryDirectory(dir=draft) as tmp,
            ):
                outcome = _Pull(helper, baseline, draft, Path(tmp)).run()
            for name in journal.commit(draft, outcome, baseline):
                outcome.report.refused[name] = "it changed here during the pull"
        fork_points.drop_reverted(baseline)
    return outcome.report


class _Pull:
    def __init__(self, helper: PullHelper, baseline: Baseline, draft: Path, scratch: Path) -> None:
        self._scratch = scratch
        self._helper, self._baseline, self._draft = helper, baseline, draft
        self._root = Path(baseline.source)
        self._base: State = baseline.state()
        self._outcome = Outcome()
        if pulled := fork_points.already_pulled(baseline, self._base):
            self._base = changed(self._base, pulled)
            self._outcome.taken.update(pulled)
        self._incoming = helper.incoming(self._base)
        self._there = changed(self._base, self._incoming.changes)
        self._edits: Edits = dict(self._incoming.changes.get(FILES, {}))
        self._repositories = prefixes(self._base)
        self._quarantines: dict[str, Quarantine] = {}
        # By prefix, this has an item for each repository whose files are merged.
        self._committed: dict[str, Committed] = {}
        self._indexes: dict[str, IndexMerge] = {}
        # The prefixes of the repositories in which a merge is left unfinished.
        self._unresolved: list[str] = []

    def run(self) -> Outcome:
        try:
            self._merge()
        finally:
            for objects in self._quarantines.values():
                objects.blobs.close()
        if any(self._outcome.after.values()):
            for objects in self._quarantines.values():
                objects.accept()
        return self._outcome

    def _merge(self) -> None:
        root, report = self._root, self._outcome.report
        for path in protected_files.in_onggi_folders(root, self._edits):
            report.refused[path] = "it is in Onggi's own folder"
            del self._edits[path]
        self._leave_new_repositories()
        for prefix in sorted(self._repositories):
            self._merge_repository(prefix)
        self._merge_files()
        known = [each.get(FILES, {}) for each in (self._base, self._there)]
        indexes = {prefix: each.index for prefix, each in self._committed.items()}
        held_edits.refuse_exposure(root, self._outcome, known, indexes)
        importer = ExtrasImporter(
            self._helper, self._incoming, self._baseline, self._scratch, self._outcome
        )
        importer.bring(self._base, self._quarantines)

    @property
    def _blobs(self) -> Path:
        return self._draft / "blobs"

    def _leave_new_repositories(self) -> None:
        """Reports each new repository's `.git` as skipped, until the extras importer rebuilds it.

        Its files are pulled, unless it is a submodule.
        """
        for prefix in set(self._incoming.repositories) - self._repositories:
            outer = self._owner(prefix) or ""
            entry = self._there.get(f"index:{outer}", {}).get(prefix.removeprefix(outer)[:-1], "")
            name, reason = f"{prefix}.git", "a repository made there; push it to keep its history"
            if f" {GITLINK} " in entry:
                name, reason = prefix, "a submodule set up there; push it, and update it here"
                self._drop(path for path in self._edits if path.startswith(prefix))
            self._outcome.report.skipped[name] = reason

    def _merge_repository(self, prefix: str) -> None:
        changes, report = self._incoming.changes, self._outcome.report
        own = [path for path in self._edits if self._owner(path) == prefix]
        sections = (f"{kind}:{prefix}" for kind in ("refs", "index", "control"))
        if not own and changes.keys().isdisjoint(sections):
            return
        if prefix not in self._incoming.repositories or not Disk(self._root).lstat(f"{prefix}.git"):
            report.refused[f"{prefix}.git"] = "this repository is gone at one end"
            self._drop(own)
            return
        repository = Repository.at(self._root / prefix)
        shared = tips(self._base, prefix)
        if shared and not repository.present(shared):
            raise unrelated_history(self._baseline.directory)
        if (repository.git_directory / "index.lock").exists():
            raise OnggiError(
                f"git is at work in {repository.directory} (index.lock exists). Try again soon."
            )
        branches = Branches(repository, prefix, self._base, changes, self._outcome)
        index = dict(changes.get(f"index:{prefix}", {}))
        filters = self._fetch_objects(repository, prefix, branches, index)
        here = functools.cache(functools.partial(read_index, repository))

        def work_at_risk(commits: Commits) -> list[str]:
            committed = Committed(commits, filters, here)
            return open_merges.work_at_risk(self._root, prefix, committed, Sources(self._blobs))

        if not (commits := branches.merge(self._quarantines[prefix], work_at_risk)):
            if own or index or branches.postponed:
                report.refused[f"{prefix or './'} (files)"] = branches.postponed or (
                    f"the workspace is on {short(branches.there['HEAD'])} and you are on "
                    f"{short(branches.here['HEAD'])}; switch either end to match the other"
                )
            self._drop(own)
            return
        if branches.unresolved:
            index = self._hold_staged(prefix, index, commits)
        if index or not commits.is_still:
            base = self._base.get(f"index:{prefix}", {})
            self._indexes[prefix] = IndexMerge(prefix, base, here(), index, self._outcome)
            self._indexes[prefix].run(commits, self._private)
        self._committed[prefix] = Committed(commits, filters, here)

    def _hold_staged(self, prefix: str, index: Edits, commits: Commits) -> Edits:
        """Gives the changes to the index that belong in an unfinished merge. The rest must wait."""
        self._unresolved.append(prefix)
        committed = open_merges.committed_entries(index, commits)
        for path, _ in index.items() - committed.items():
            self._outcome.report.skipped[f"{prefix}{path} (staged)"] = open_merges.WAITS
        return committed

    def _hold_edits(self, sources: Sources) -> None:
        """Postpones uncommitted edits, as git cannot abort a merge once a merged file is edited."""
        for prefix in self._unresolved:
            there = changed(self._base, {FILES: self._edits}).get(FILES, {})
            waiting = open_merges.committed_files(prefix, self._committed[prefix], there, sources)
            self._edits |= waiting
            self._outcome.report.skipped |= dict.fromkeys(waiting, open_merges.WAITS)

    def _fetch_objects(
        self, repository: Repository, prefix: str, branches: Branches, index: Edits
    ) -> Filters:
        """Fetches the objects.

        What bypassed a local filter is removed from `branches` and `index`.
        """

        def fetch() -> Filters:
            objects = self._quarantines[prefix] = Quarantine(repository, self._scratch)
            if want := branches.wanted() | index_merge.blobs(index):
                objects.fetch(self._helper, prefix, want, tips(self._base, prefix))
            return Filters(repository, objects)

        filters = fetch()
        held = filters.unfiltered(branches.wanted())
        branches.hold_back(
            {
                tip: f"its commits hold {prefix}{path} as it is on the disk, without your git "
                "filter. Take them back there with `git reset --soft`, pull, and commit here"
                for tip, path in held.items()
            }
        )
        base = self._base.get(f"index:{prefix}", {})
        unstaged = filters.unfiltered_entries(index, base, head_commit(branches.there))
        for path in unstaged:
            del index[path]
            self._outcome.report.skipped[f"{prefix}{path} (staged)"] = (
                "it was staged without your git filter; `git add` it here"
            )
        # A pack can only be accepted whole, so it is fetched again without that content.
        return fetch() if held or unstaged else filters

    def _private(self, paths: Collection[str]) -> set[str]:
        """Gives the private paths among these, which the next teleport would send once staged."""
        root, there = self._root, self._there.get(FILES, {})
        disk = Disk(root)
        own = {
            path
            for path in protected_files.unsent(root, paths)
            if disk.value(path) != there.get(path)
        }
        return (
            own
            | protected_files.unsent_repositories(root, paths)
            | protected_files.in_onggi_folders(root, paths)
        )

    def _merge_files(self) -> None:
        root, outcome = self._root, self._outcome
        base, sources = self._base.get(FILES, {}), Sources(self._blobs)
        contents = Contents(self._baseline.workspace_id)
        contents.keep(self._fetch_files(sources))
        self._hold_edits(sources)
        theirs = changed({FILES: base}, {FILES: self._edits}).get(FILES, {})
        scopes = self._scopes(base, theirs)
        paths = set().union(*scopes.values())
        disk = ExactCaseDisk(root, case_variants(paths))
        present = [path for path in paths if disk.lstat(path)]
        protected = protected_files.unsent(root, present) | protected_files.in_onggi_folders(
            root, paths
        )
        ours = read_ours(disk, paths - protected, base, theirs)
        protected |= protected_files.containing_secrets(
            root, (path for path in ours if has_content(ours[path]))
        )

        def recalled(path: str) -> list[bytes]:
            content = contents.recall(root, self._base, path)
            return [] if content is None else [content]

        for path in paths:
            if has_content(ours.get(path)):
                sources.offer_file(digest_of(ours[path]), root / path)
            if has_content(base.get(path)):
                sources.offer(digest_of(base[path]), functools.partial(recalled, path))
        results: dict[str, MergedValue] = {}
        for tree, scope in scopes.items():
            results |= tree.merge(scope - protected, ours, sources)
        files = FileMerge(root, disk, ours, theirs, sources, outcome)
        files.run(self._edits, results, protected)
        for index in self._indexes.values():
            index.skip_withheld(files.withheld, files.is_as_there)
        for prefix, committed in self._committed.items():
            for path in committed.commits.stages:
                outcome.report.conflicts.setdefault(
                    prefix + path, "the commits conflict in it; resolve it and `git add` it"
                )
        report = outcome.report
        for names in (report.merged, report.updated, report.created):
            names[:] = [path for path in names if path not in report.conflicts]

    def _scopes(self, base: Section, theirs: Section) -> dict[WorkingTree, set[str]]:
        """Gives the paths to merge in each repository, and those outside any repository."""
        edited: dict[str | None, list[str]] = defaultdict(list)
        for path in self._edits:
            edited[self._owner(path)].append(path)
        scopes = {}
        for owner in {*edited, *self._committed}:
            committed = None if owner is None else self._committed[owner]
            owns = functools.partial(self._owns, owner)
            tree = WorkingTree(self._root, owner or "", owns, base, theirs, committed)
            scopes[tree] = tree.scope(edited[owner])
        return scopes

    def _owns(self, owner: str | None, path: str) -> bool:
        return self._owner(path) == owner

    def _owner(self, path: str) -> str | None:
        return owner_of(path, self._repositories)

    def _drop(self, paths: Iterable[str]) -> None:
        for path in list(paths):
            del self._edits[path]

    def _fetch_files(self, sources: Sources) -> list[Path]:
        """Fetches the changed files, and gives the paths where their content can now be read."""
        disk = Disk(self._root)
        changing = {path: new for path, new in self._edits.items() if new and has_content(new)}
        wanted = {path: new for path, new in changing.items() if disk.value(path) != new}
        arrived = self._helper.files(list(wanted), self._blobs)
        for path, listed in wanted.items():
            if path in arrived:
                self._edits[path] = listed.replace(digest_of(listed), arrived[path])
            else:
                del self._edits[path]
        places = {
            digest_of(changing[at]): self._root / at for at in changing.keys() - wanted.keys()
        }
        places |= {name: self._blobs / name for name in arrived.values()}
        for digest, place in places.items():
            sources.offer_file(digest, place)
        return list(places.values())
