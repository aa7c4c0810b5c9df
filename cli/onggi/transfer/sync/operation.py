"""Runs one sync, from two paths to a summary. Every decision is made on this machine."""

import contextlib
import os
import shutil
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from onggi.connection.ssh import Ssh
from onggi.credentials.held_back import HoldBackRules
from onggi.errors import OnggiError, UsageError
from onggi.git.ignored import Ignores
from onggi.state.failures import reported
from onggi.templates.guard import watching
from onggi.text import listing
from onggi.transfer.baseline.synced_files import SyncedFiles, pair
from onggi.transfer.guards.conflict_copies import ignore_like_originals
from onggi.transfer.guards.gitignore import holding_back
from onggi.transfer.guards.plan import Plan
from onggi.transfer.guards.writes import COPY_SUFFIX, guard
from onggi.transfer.locks import exclusive
from onggi.transfer.sync import staging
from onggi.transfer.sync.endpoints import End, ends, local_path, remote_path
from onggi.transfer.sync.held_back import hold_back
from onggi.transfer.sync.helper import SyncHelper
from onggi.transfer.sync.plan import ambiguous_files, extra_paths, make_plan
from onggi.transfer.sync.summary import Summary, summarise
from onggi_common.home.paths import config_directory, state_directory
from onggi_common.sync import placement
from onggi_common.sync.listing import LEFT_OUT, Entry, Kind, Listing, digests, kind_of, scan
from onggi_common.sync.names import has_git, lineage, parent
from onggi_common.sync.patterns import Patterns
from onggi_common.trees.files import LINK, Disk, content_value
from onggi_common.trees.state import Edits

DEFAULT_EXCLUDES = (
    *("node_modules/", "dist/", "build/", ".next/", "target/", "__pycache__/", ".venv/", "venv/"),
    *("*.log", "*.tmp", ".DS_Store", ".kimchi/", f"*{COPY_SUFFIX}"),
)
# Local programs obey these files as soon as they exist, so a sandbox may not create one.
_NOT_DOWN = (".env", ".env.*", ".envrc")


@dataclass(frozen=True)
class Request:
    up: bool
    source: str
    target: str
    excludes: Sequence[str] = ()
    include_ignored: bool = False
    delete: bool = False
    dry_run: bool = False
    includes: Sequence[str] = ()


def sync(ssh: Ssh, workspace_id: str, request: Request) -> Summary:
    if not shutil.which("rsync"):
        raise OnggiError("rsync is not installed. Install it and try again.")
    with reported(), SyncHelper(ssh) as helper:
        return _Sync(ssh, helper, request).run(SyncedFiles(workspace_id))


class _Sync:
    """Listings and plans use the target's paths, since a single file may be renamed on the way."""

    def __init__(self, ssh: Ssh, helper: SyncHelper, request: Request) -> None:
        self._ssh, self._helper, self._request = ssh, helper, request
        if request.up:
            source, target = local_path(request.source), remote_path(request.target)
            kind, is_folder = kind_of(source), helper.kind_of(f"{target}/") == Kind.FOLDER
        else:
            source, target = remote_path(request.source), local_path(request.target)
            kind, is_folder = helper.kind_of(source), os.path.isdir(target)
        if kind is None and request.up:
            raise UsageError(f"The source, {source}, does not exist.")
        if kind is None:
            shown = os.path.normpath(os.path.join("~", source))
            raise UsageError(f"The source, {shown}, does not exist in the workspace.")
        self._source, self._target = ends(source, kind, target, is_folder)
        self._single = kind != Kind.FOLDER
        both = (self._source, self._target)
        here, self._there = both if request.up else both[::-1]
        self._here = End(os.path.realpath(here.root), here.only)
        self._private = {os.path.realpath(each) for each in (state_directory(), config_directory())}
        if has_git(self._here.root):
            raise UsageError(
                f"{self._here.root} is inside .git, which sync never touches. Choose another path."
            )
        self._ignores = Ignores(self._here.root)
        self._rules = HoldBackRules(Path(self._here.root), request.includes)
        self._defaults = DEFAULT_EXCLUDES + (() if request.up else _NOT_DOWN)

    def run(self, synced: SyncedFiles) -> Summary:
        with exclusive(Path(self._here.root, self._here.only or "")):
            return self._run(synced)

    def _run(self, synced: SyncedFiles) -> Summary:
        honour = not (self._request.include_ignored or self._single)
        here, there = self._list(self._defaults, honour)
        usual = {
            path
            for path, entry in (there if self._request.up else here).items()
            if entry != LEFT_OUT
        }
        if self._request.includes:
            here, there = self._with_included(here, there)
        source, target = (here, there) if self._request.up else (there, here)
        source = {self._renamed(path): entry for path, entry in source.items()}
        strays = self._strays(source, target) if self._request.delete else []
        # A path that is listed only because of --include is never deleted.
        strays = [path for path in strays if path in usual]
        ambiguous = ambiguous_files(source, target)
        alike = self._alike(ambiguous)
        plan = make_plan(source, target, set(ambiguous) - alike.keys(), strays)
        # A single file that the user named is never held back.
        if not self._single:
            hold_back(plan, target, self._rules, self._ignores, up=self._request.up)
        self._rules.warn_of_unmatched()
        if not self._request.up:
            guard(plan, target, self._here.root, self._ignores.top(self._here.root))
        conflicts = self._conflicts(plan, target, synced.digests())
        placed = placement.Placed()
        if not self._request.dry_run:
            placed, values = self._apply(plan)
            agreed: Edits = {
                path: content_value(target[path].mode, digest) for path, digest in alike.items()
            }
            agreed |= self._done(plan, placed, values)
            pairs = {self._pair(path): value for path, value in agreed.items()}
            synced.remember(pairs, came_home=not self._request.up)
        return summarise(plan, target, conflicts, placed, self._request.dry_run)

    def _with_included(self, *usual: Listing) -> list[Listing]:
        """Gives both listings, extended by what `--include` matches and the folders above that."""
        whole = self._list((), honour=False)
        files = (p for each in whole for p, entry in each.items() if entry.kind != Kind.FOLDER)
        wanted = {above for path in filter(self._rules.includes, files) for above in lineage(path)}
        return [
            _pruned({p: e if p in wanted else some.get(p, LEFT_OUT) for p, e in every.items()})
            for some, every in zip(usual, whole, strict=True)
        ]

    def _list(self, defaults: Sequence[str], honour: bool) -> tuple[Listing, Listing]:
        """Lists this machine and the workspace. With `honour`, what git ignores is left out."""
        root, only = self._here.root, self._here.only
        patterns = [*defaults, *self._request.excludes]
        # A folder that the user named is synced even if the repository around it ignores it.
        named = os.path.join(root, only) if only else root
        folder, name = os.path.split(named)
        wanted = honour and name and Ignores(folder).ignored({name: Entry(Kind.FOLDER)})

        def ignored(entries: Mapping[str, Entry]) -> set[str]:
            return self._ignores.ignored(entries, named if wanted else None) if honour else set()

        here = scan(root, only, patterns, self._private, ignored)
        left_out = (path for path, entry in here.items() if entry == LEFT_OUT)
        skip = [path for path in left_out if os.path.isdir(f"{root}/{path}")]
        there = self._helper.scan(self._there.root, self._there.only, patterns, skip)

        # The workspace was told what to exclude, but is not trusted to have done so.
        excludes, explicit = Patterns(patterns), Patterns(self._request.excludes)
        for path, entry in there.items():
            rules = explicit if path == self._there.only else excludes
            private = os.path.join(root, path) in self._private
            if private or has_git(path) or rules.match(path, entry.kind == Kind.FOLDER):
                there[path] = LEFT_OUT
        there |= dict.fromkeys(ignored(_checkable(there, here)), LEFT_OUT)
        if only in here and explicit.match(only, here[only].kind == Kind.FOLDER):
            here[only] = LEFT_OUT
        return _pruned(here), _pruned(there)

    def _strays(self, source: Listing, target: Listing) -> list[str]:
        if unreadable := [path for path, entry in source.items() if entry.kind == Kind.UNREADABLE]:
            raise UsageError(
                "--delete needs the whole source, and these cannot be read:\n"
                f"{listing(unreadable)}\nFix their permissions or --exclude them."
            )
        if not any(entry.kind in (Kind.FILE, Kind.LINK) for entry in source.values()):
            raise UsageError(
                "The source has no files to sync, so --delete would empty the target. "
                "Check --source."
            )
        strays = {path: target[path] for path in extra_paths(source, target)}
        # --include-ignored only adds files. An ignored file is never deleted.
        ignored = self._ignores.ignored(_checkable(strays, source if self._request.up else target))
        return [
            path
            for path in strays
            if ignored.isdisjoint(lineage(path))
            and not (self._request.up and self._ignores.not_checked_out(path))
        ]

    def _alike(self, paths: list[str]) -> dict[str, str]:
        """Gives the digests of the paths that have the same content at both ends."""
        ours = digests(self._here.root, map(self._here_path, paths))
        theirs = self._helper.digests(self._there.root, list(map(self._there_path, paths)))
        both = zip(paths, ours, theirs, strict=True)
        return {path: one for path, one, other in both if one == other}

    def _conflicts(self, plan: Plan, target: Listing, last_digests: Mapping[str, str]) -> list[str]:
        """Gives the files to be replaced or deleted that were edited since the last exchange."""
        paths = [
            path
            for path in sorted({*plan.writes, *plan.removals} - plan.beside.keys())
            if path in target
            and target[path].kind == Kind.FILE
            and self._pair(path) in last_digests
        ]
        now: Sequence[object] = (
            self._helper.digests(self._there.root, paths)
            if self._request.up
            else digests(self._here.root, paths)
        )
        found = zip(paths, map(str, now), strict=True)
        return [path for path, value in found if value != last_digests[self._pair(path)]]

    def _done(self, plan: Plan, placed: placement.Placed, values: Edits) -> Edits:
        """Gives the value that both ends now hold at each path that the sync changed."""
        done: Edits = dict.fromkeys(plan.removals)
        disk = Disk(Path(self._here.root))
        for path, entry in plan.writes.items():
            if entry.kind == Kind.LINK:
                done[path] = LINK + entry.link
            elif (local := self._here_path(path)) in values:
                found = disk.lstat(local)
                # If the file was edited here since the listing, its value is not what the other end
                # holds.
                if found and (found.st_size, found.st_mtime_ns) == (entry.size, entry.modified_ns):
                    done[path] = values[local]
        return {p: v for p, v in done.items() if p not in plan.beside and p not in placed.failed}

    def _apply(self, plan: Plan) -> tuple[placement.Placed, Edits]:
        """Carries out the plan. It also gives the values of this machine's copies of the files."""
        writes = [
            placement.Write(plan.beside.get(path, path), self._origin(path), entry)
            for path, entry in plan.writes.items()
        ]
        if not writes and not plan.removals:
            return placement.Placed(), {}
        sizes = {each.origin: each.entry.size for each in writes if each.entry.kind == Kind.FILE}
        here, there = self._here.root, self._there.root
        if self._request.up:
            with contextlib.closing(_Hasher(here, list(sizes))) as hasher:
                folder = self._helper.stage(there, list(sizes))
                staging.send(self._ssh, here, sizes, folder)
                return self._helper.place(there, folder, plan.removals, writes), hasher.values()
        state = state_directory()
        with placement.staging_folder(state, here, sizes) as folder:
            staging.fetch(self._ssh, there, sizes, folder)
            ignore_like_originals(Path(here), plan.beside.values())
            changing = [*plan.writes, *plan.removals]
            with watching(Path(here), changing), holding_back(Path(here), changing):
                placed = placement.place(here, folder, plan.removals, writes, state)
        files = [path for path, entry in plan.writes.items() if entry.kind == Kind.FILE]
        return placed, _Hasher(here, files).values()

    def _pair(self, path: str) -> str:
        here = os.path.join(self._here.root, self._here_path(path))
        return pair(here, os.path.join(self._there.root, self._there_path(path)))

    def _here_path(self, path: str) -> str:
        return self._origin(path) if self._request.up else path

    def _there_path(self, path: str) -> str:
        return path if self._request.up else self._origin(path)

    def _renamed(self, path: str) -> str:
        return self._target.only or path if path == self._source.only else path

    def _origin(self, path: str) -> str:
        return self._source.only or path if path == self._target.only else path


class _Hasher:
    """Hashes this machine's files on a thread, so that they can be sent meanwhile."""

    def __init__(self, root: str, paths: Sequence[str]) -> None:
        self._values: dict[str, str | None] = {}
        self._closed = False
        # The thread is a daemon, so that a failed sync does not wait for a large file.
        self._thread = threading.Thread(target=self._hash, args=(root, paths), daemon=True)
        self._thread.start()

    def values(self) -> dict[str, str | None]:
        """Waits, and gives each file's value in a tree's state. An unreadable file is left out."""
        self._thread.join()
        return self._values

    def close(self) -> None:
        self._closed = True

    def _hash(self, root: str, paths: Sequence[str]) -> None:
        disk = Disk(Path(root))
        for path in paths:
            if self._closed:
                return
            with contextlib.suppress(OSError):
                self._values[path] = disk.value(path)


def _checkable(entries: Listing, here: Listing) -> Listing:
    """Drops the paths below a local link or file, which `git check-ignore` refuses."""
    blocked = {path for path, entry in here.items() if entry.kind != Kind.FOLDER}
    return {
        path: entry for path, entry in entries.items() if blocked.isdisjoint(lineage(parent(path)))
    }


def _pruned(entries: Listing) -> Listing:
    """Drops the paths inside a folder that was left out."""
    kept: Listing = {}
    for path, entry in entries.items():
        if "/" not in path or kept.get(parent(path), LEFT_OUT).kind == Kind.FOLDER:
            kept[path] = entry
    return kept
