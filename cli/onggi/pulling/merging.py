"""One pull: everything is fetched, checked and merged apart from the tree, then journalled."""

import functools
from collections.abc import Callable, Iterable
from pathlib import Path
from tempfile import TemporaryDirectory

from onggi.errors import OnggiError
from onggi.output import note
from onggi.pulling import fork_points, plumbing, protecting, staged
from onggi.pulling.branches import Branches, head_commit, short
from onggi.pulling.contents import Contents, digest_of
from onggi.pulling.exchanged import Exchanged
from onggi.pulling.files import FileMerge
from onggi.pulling.journal import Journal
from onggi.pulling.outcome import Outcome, Report
from onggi.pulling.quarantine import Quarantine
from onggi.pulling.remote import Remote, connect
from onggi.ssh import Ssh
from onggi.trees import replies
from onggi.trees.git import reported
from onggi.trees.locking import exclusive
from onggi_common.trees.files import Disk, has_content
from onggi_common.trees.git import Repository
from onggi_common.trees.repositories import GITLINK, read_index, tips
from onggi_common.trees.state import FILES, Edits, Section, State, changed, parents, prefixes


def pull(ssh: Ssh, exchanged: Exchanged) -> Report:
    root = Path(exchanged.source)
    with reported(), exclusive(root):
        journal = Journal(root)
        if journal.recover():
            note("Finished an earlier pull or undo that was interrupted.")
        with journal.draft() as draft:
            with connect(ssh, exchanged.directory) as remote, TemporaryDirectory(dir=draft) as tmp:
                outcome = _Pull(remote, exchanged, draft, Path(tmp)).run()
            for name in journal.commit(draft, outcome, exchanged):
                outcome.report.refused[name] = "it changed here during the pull"
        fork_points.drop_reverted(exchanged)
    return outcome.report


class _Pull:
    def __init__(self, remote: Remote, exchanged: Exchanged, draft: Path, scratch: Path) -> None:
        self._scratch = scratch
        self._remote, self._exchanged, self._draft = remote, exchanged, draft
        self._root = Path(exchanged.source)
        self._base: State = exchanged.state()
        self._outcome = Outcome()
        if home := fork_points.already_home(exchanged, self._base):
            self._base = changed(self._base, home)
            self._outcome.taken.update(home)
        self._news = remote.news(self._base)
        self._there = changed(self._base, self._news.changes)
        self._edits: Edits = dict(self._news.changes.get(FILES, {}))
        self._repositories = prefixes(self._base)
        self._quarantines: dict[str, Quarantine] = {}
        # By prefix, what lists the newer entries of a commit that both ends have checked out.
        self._shared: dict[str, Callable[[], Section]] = {}

    def run(self) -> Outcome:
        root, report = self._root, self._outcome.report
        for path in protecting.onggis_own(root, self._edits):
            report.refused[path] = "it is in Onggi's own folder"
            del self._edits[path]
        named = set(self._edits)
        for prefix in self._repositories:
            named.update(prefix + name for name in self._news.changes.get(f"index:{prefix}", {}))
        self._protected = protecting.unsent(root, named)
        disk, there = Disk(root), self._there.get(FILES, {})
        self._private = {path for path in self._protected if disk.value(path) != there.get(path)}
        self._private |= protecting.unsent_repositories(root, named)
        self._leave_new_repositories()
        for prefix in sorted(self._repositories):
            self._merge_repository(prefix)
        for prefix in self._news.stashes:
            report.skipped[f"{prefix}.git (stashes)"] = "`git stash pop` there, and pull again"
        contents = Contents(self._exchanged.workspace_id)
        contents.keep(self._fetch_files())
        recall = functools.partial(contents.recall, root, self._base)
        files = FileMerge(root, self._base.get(FILES, {}), recall, self._blobs, self._outcome)
        files.run(self._edits, self._protected, self._is_shared)
        if any(self._outcome.after.values()):
            for objects in self._quarantines.values():
                objects.accept()
        return self._outcome

    @property
    def _blobs(self) -> Path:
        return self._draft / "blobs"

    def _leave_new_repositories(self) -> None:
        """No `.git` comes home. The files of a new repository do, unless it is a submodule."""
        for prefix in set(self._news.repositories) - self._repositories:
            outer = self._owner(prefix) or ""
            entry = self._there.get(f"index:{outer}", {}).get(prefix.removeprefix(outer)[:-1], "")
            name, reason = f"{prefix}.git", "a repository made there; push it to keep its history"
            if f" {GITLINK} " in entry:
                name, reason = prefix, "a submodule set up there; push it, and update it here"
                self._drop(path for path in self._edits if path.startswith(prefix))
            self._outcome.report.skipped[name] = reason

    def _merge_repository(self, prefix: str) -> None:
        changes, report = self._news.changes, self._outcome.report
        own = [path for path in self._edits if self._owner(path) == prefix]
        sections = (f"{kind}:{prefix}" for kind in ("refs", "index", "control"))
        if not own and changes.keys().isdisjoint(sections):
            return
        if prefix not in self._news.repositories or not Disk(self._root).lstat(f"{prefix}.git"):
            report.refused[f"{prefix}.git"] = "this repository is gone at one end"
            self._drop(own)
            return
        repository = Repository.at(self._root / prefix)
        exchanged = tips(self._base, prefix)
        if exchanged and not repository.present(exchanged):
            raise replies.unrelated(self._exchanged.directory)
        if (repository.git_directory / "index.lock").exists():
            raise OnggiError(
                f"git is at work in {repository.directory} (index.lock exists). Try again soon."
            )
        branches = Branches(repository, prefix, self._base, changes, self._outcome)
        index = changes.get(f"index:{prefix}", {})
        objects = self._quarantines[prefix] = Quarantine(repository, self._scratch)
        if want := branches.wanted() | staged.blobs(index):
            objects.fetch(self._remote, prefix, want, exchanged)
        commit = head_commit(branches.there)
        if not branches.merge(objects):
            if own or index:
                report.refused[f"{prefix or './'} (files)"] = (
                    f"the workspace is on {short(branches.there['HEAD'])} and you are on "
                    f"{short(branches.here['HEAD'])}; switch either end to match the other"
                )
            self._drop(own)
            return
        # After a switch or a `git pull` here, such content is older than the sandbox's edits.
        base = self._base.get(f"index:{prefix}", {})
        if commit and commit == head_commit(branches.here):
            self._shared[prefix] = functools.cache(
                lambda: dict(objects.tree(commit).items() - base.items())
            )
        if index:
            here, shared = read_index(repository), self._shared.get(prefix, dict)()
            staged.merge_index(
                prefix, base, here, index, shared, self._private, objects, self._outcome
            )

    def _is_shared(self, path: str) -> bool:
        for prefix in filter(path.startswith, sorted(self._shared, reverse=True)):
            if entry := self._shared[prefix]().get(path.removeprefix(prefix)):
                stored = plumbing.blob(self._quarantines[prefix].directory, entry.split()[1])
                return stored == (self._root / path).read_bytes()
        return False

    def _owner(self, path: str) -> str | None:
        """The prefix of the innermost repository that holds the path."""
        above = (*(f"{each}/" for each in parents(path.removesuffix("/"))), "")
        return next((prefix for prefix in above if prefix in self._repositories), None)

    def _drop(self, paths: Iterable[str]) -> None:
        for path in list(paths):
            del self._edits[path]

    def _fetch_files(self) -> list[Path]:
        """Returns where the sandbox's side of each changed file can now be read."""
        disk = Disk(self._root)
        changing = {path: new for path, new in self._edits.items() if new and has_content(new)}
        wanted = {path: new for path, new in changing.items() if disk.value(path) != new}
        arrived = self._remote.files(list(wanted), self._blobs)
        for path, listed in wanted.items():
            if path in arrived:
                self._edits[path] = listed.replace(digest_of(listed), arrived[path])
            else:
                del self._edits[path]
        alike = [self._root / path for path in changing.keys() - wanted.keys()]
        return alike + [self._blobs / name for name in arrived.values()]
