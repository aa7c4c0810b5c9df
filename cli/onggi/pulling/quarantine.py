"""A scratch repository that can read the user's objects, and has none of the user's config.

The sandbox's objects are checked here, and merges are made here, before any of them is accepted.
"""

import os
import shutil
import tempfile
from pathlib import Path

from onggi.errors import OnggiError
from onggi.pulling import plumbing
from onggi.pulling.remote import Remote
from onggi.trees.git import author
from onggi_common.trees import config
from onggi_common.trees.git import Repository, git, records, terminated
from onggi_common.trees.state import Section

_ENV = plumbing.NO_CONFIG | {"GIT_NO_REPLACE_OBJECTS": "1", "GIT_ATTR_NOSYSTEM": "1"}


class Quarantine:
    def __init__(self, repository: Repository, scratch: Path) -> None:
        self._repository = repository
        self.directory = Path(tempfile.mkdtemp(dir=scratch))
        self._git("init", "--bare", "--template=", f"--object-format={repository.object_format}")
        own = repository.common_directory.resolve()
        (self.directory / "objects/info/alternates").write_bytes(os.fsencode(own / "objects"))
        if (own / "shallow").exists():
            shutil.copy(own / "shallow", self.directory)

    def fetch(self, remote: Remote, prefix: str, want: set[str], have: set[str]) -> None:
        common = self._repository.present(have)
        partial = config.is_partial(config.safe_settings(config.read_entries(self._repository)))
        with tempfile.TemporaryFile(dir=self.directory) as pack:
            remote.pack(prefix, want, common, pack)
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

    def kinds(self, object_ids: set[str]) -> Section:
        found = self._git("cat-file", "--batch-check", stdin=terminated(object_ids))
        return {line.split()[0]: line.split()[1] for line in records(found)}

    def leads_to(self, older: str | None, newer: str | None) -> bool:
        if not (older and newer):
            return False
        question = ("merge-base", "--is-ancestor", older, newer)
        return not plumbing.run(self.directory, *question, env=_ENV).returncode

    def merge(self, ours: str, theirs: str, message: str) -> str | None:
        """A merge commit, or None if there are conflicts (or git is older than 2.38)."""
        command = ("-c", "merge.renames=false", "merge-tree", "--write-tree", ours, theirs)
        done = plumbing.run(self.directory, *command, env=_ENV)
        if done.returncode:
            return None
        name, email = author(self._repository.directory)
        who = (f"user.name={name or 'Onggi'}", "-c", f"user.email={email or 'onggi@localhost'}")
        tree, parents = done.stdout.split()[0].decode(), ("-p", ours, "-p", theirs)
        return self._git("-c", *who, "commit-tree", *parents, tree, stdin=f"{message}\n")[:-1]

    def store(self, content: bytes) -> str:
        options = ("-w", "--no-filters", "--stdin")
        return self._git("hash-object", *options, stdin=os.fsdecode(content))[:-1]

    def accept(self) -> None:
        """Nothing sees these objects until a ref or the index names them."""
        objects = self.directory / "objects"
        # A pack counts once its index is there.
        for path in sorted(objects.glob("*/*"), key=lambda each: each.suffix == ".idx"):
            target = self._repository.common_directory / "objects" / path.relative_to(objects)
            if path.parent.name != "info" and not target.exists():
                target.parent.mkdir(exist_ok=True)
                draft = target.with_name(f"tmp_obj_{os.getpid()}")
                shutil.move(path, draft)
                with draft.open("rb") as file:
                    os.fsync(file.fileno())
                draft.replace(target)

    def tree(self, commit: str) -> Section:
        """The index that matches the commit."""
        listed = records(self._git("ls-tree", "-r", "-z", commit), "\0")
        entries = (record.split("\t", 1) for record in listed)
        return {path: f" {fields.split()[0]} {fields.split()[2]} 0" for fields, path in entries}

    def _git(self, *arguments: str, stdin: str = "") -> str:
        return git(self.directory, *arguments, stdin=stdin, env=_ENV)
