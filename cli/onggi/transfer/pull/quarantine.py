"""A scratch repository that can read the user's objects, and has none of the user's config.

The sandbox's objects are checked here, and merges are made here, before any of them is accepted.
"""

import functools
import os
import shutil
import tempfile
from pathlib import Path

from onggi.errors import OnggiError
from onggi.git.queries import author
from onggi.transfer import plumbing
from onggi.transfer.pull.helper import PullHelper
from onggi_common.home.files import flush
from onggi_common.trees import config
from onggi_common.trees.git import Repository, git, records, terminated, tree_entries
from onggi_common.trees.state import Section

_ENV = plumbing.NO_CONFIG | {"GIT_NO_REPLACE_OBJECTS": "1", "GIT_ATTR_NOSYSTEM": "1"}
# These are the user's settings that affect a merge. None of them names a program.
_MERGE_SETTINGS = (
    *("merge.conflictstyle", "merge.directoryrenames", "merge.renamelimit", "merge.renames"),
    *("diff.renamelimit", "diff.renames"),
)


class Quarantine:
    def __init__(self, repository: Repository, scratch: Path) -> None:
        self._repository = repository
        self._fetched: set[str] = set()
        self.directory = Path(tempfile.mkdtemp(dir=scratch))
        self.format = repository.object_format
        self.blobs = plumbing.Blobs(self.directory, _ENV)
        self.tree = functools.cache(self._tree)
        self.merge_trees = functools.cache(self._merge_trees)
        self.git("init", "--bare", "--template=", f"--object-format={self.format}")
        own = repository.common_directory.resolve()
        (self.directory / "objects/info/alternates").write_bytes(os.fsencode(own / "objects"))
        if (own / "shallow").exists():
            shutil.copy(own / "shallow", self.directory)

    @functools.cached_property
    def settings(self) -> Section:
        """The user's config, which git does not see in the quarantine."""
        return dict(config.read_entries(self._repository))

    def is_on(self, key: str) -> bool:
        return self.settings.get(key, "").lower() in ("true", "yes", "on", "1")

    def fetch(self, helper: PullHelper, prefix: str, want: set[str], have: set[str]) -> None:
        common = [*self._repository.present(have), *self._fetched]
        partial = config.is_partial(config.safe_settings(list(self.settings.items())))
        with tempfile.TemporaryFile(dir=self.directory) as pack:
            helper.pack(prefix, want, common, pack)
            pack.seek(0)
            options = ("--stdin", "--fsck-objects", *["--promisor"] * partial)
            done = plumbing.run(self.directory, "index-pack", *options, stdin=pack, env=_ENV)
            if not done.returncode:
                pack.seek(0)
                pack.truncate()
                pack.write(terminated([*want, *(f"^{each}" for each in common)]).encode())
                pack.seek(0)
                missing = ("--missing=allow-any", "--ignore-missing") if partial else ()
                options = ("--objects", "--quiet", *missing, "--stdin")
                done = plumbing.run(self.directory, "rev-list", *options, stdin=pack, env=_ENV)
        if done.returncode:
            raise OnggiError(
                "The workspace's history fails git's checks, so nothing was changed:\n"
                f"{os.fsdecode(done.stderr[:2000]).strip()}\nRepair it there (see `git fsck`)."
            )
        self._fetched |= want

    def kinds(self, object_ids: set[str]) -> Section:
        if not object_ids:
            return {}
        found = self.git("cat-file", "--batch-check", stdin=terminated(object_ids))
        return {line.split()[0]: line.split()[1] for line in records(found)}

    def leads_to(self, older: str | None, newer: str | None) -> bool:
        if not (older and newer):
            return False
        question = ("merge-base", "--is-ancestor", older, newer)
        return not plumbing.run(self.directory, *question, env=_ENV).returncode

    def merge(self, ours: str, theirs: str, message: str) -> str | None:
        """Makes a merge commit. It gives None if there are conflicts, or git is older than 2.38."""
        tree, stages = self.merge_trees(ours, theirs) or ("", {})
        if stages is not None:
            return None
        name, email = author(self._repository.directory)
        who = (f"user.name={name or 'Onggi'}", "-c", f"user.email={email or 'onggi@localhost'}")
        parents = ("-p", ours, "-p", theirs)
        return self.git("-c", *who, "commit-tree", *parents, tree, stdin=f"{message}\n")[:-1]

    def _merge_trees(self, ours: str, theirs: str) -> tuple[str, Section | None] | None:
        """Gives the tree that `git merge` would leave, and any unmerged entries."""
        # Git puts these two branch names into conflict markers.
        names = f"update refs/heads/here {ours}\nupdate refs/heads/sandbox {theirs}\n"
        self.git("update-ref", "--stdin", stdin=names)
        chosen = (f"{key}={self.settings[key]}" for key in _MERGE_SETTINGS if key in self.settings)
        # The user's work tree supplies attributes such as merge=union. The quarantine defines no
        # driver.
        options = [f"--git-dir={self.directory}", "--work-tree=."]
        options += (word for setting in chosen for word in ("-c", setting))
        command = ("merge-tree", "--write-tree", "--no-messages", "-z", "here", "sandbox")
        done = plumbing.run(self._repository.directory, *options, *command, env=_ENV)
        if done.returncode not in (0, 1) or not done.stdout:
            return None
        tree, *unmerged = filter(None, records(os.fsdecode(done.stdout), "\0"))
        stages: Section = {}
        for entry, path in (record.split("\t", 1) for record in unmerged):
            stages[path] = f"{stages[path]}\n {entry}" if path in stages else f" {entry}"
        return tree, stages if done.returncode else None

    def count_unsigned(self, tips: set[str], known: set[str]) -> int:
        """Counts the unsigned commits that `tips` reach and `known` do not."""
        span = terminated([*tips, *(f"^{each}" for each in known)])
        commits = records(self.git("rev-list", "--header", "--stdin", stdin=span), "\0")
        # A commit's message is indented here, so it cannot pass for a header.
        return sum("\ngpgsig" not in each for each in commits)

    def store(self, content: bytes) -> str:
        options = ("-w", "--no-filters", "--stdin")
        return self.git("hash-object", *options, stdin=os.fsdecode(content))[:-1]

    def accept(self) -> None:
        """Moves the objects into the user's repository. They are unused until a ref names them."""
        objects = self.directory / "objects"
        # Git starts to use a pack once its index exists, so the indexes are moved last.
        for path in sorted(objects.glob("*/*"), key=lambda each: each.suffix == ".idx"):
            target = self._repository.common_directory / "objects" / path.relative_to(objects)
            if path.parent.name != "info" and not target.exists():
                target.parent.mkdir(exist_ok=True)
                draft = target.with_name(f"tmp_obj_{os.getpid()}")
                try:
                    shutil.move(path, draft)
                    flush(draft)
                    draft.replace(target)
                finally:
                    draft.unlink(missing_ok=True)

    def _tree(self, commit: str) -> Section:
        """Gives each path's `MODE ID`."""
        entries = tree_entries(self.directory, commit, _ENV)
        return {path: " ".join(entry) for path, entry in entries.items()}

    def git(self, *arguments: str, stdin: str = "") -> str:
        return git(self.directory, *arguments, stdin=stdin, env=_ENV)
