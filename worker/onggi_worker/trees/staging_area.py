"""Holds arriving files outside the project, until all of them are here and have been checked."""

import contextlib
import os
import shutil
import stat
import subprocess
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from onggi_common.home.flush import flush_folder, flush_paths
from onggi_common.trees import config, git
from onggi_common.trees.files import Disk, has_content
from onggi_common.trees.git import Repository, TreeError
from onggi_common.trees.state import FILES, Changes, State, prefixes
from onggi_common.trees.wire import exchange_name
from onggi_worker.trees.blob_files import Made
from onggi_worker.trees.comparison import Plan


class Staging:
    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self.files = directory / "files"
        self._disk = Disk(self.files)
        # Repositories that the project does not have yet.
        self.new_repositories: dict[str, Repository] = {}
        self.made: Made = {}
        self._earlier = directory.with_name("interrupted")

    def lfs(self, prefix: str) -> Path:
        return self._directory / "lfs" / exchange_name(prefix)

    def value(self, path: str) -> str | None:
        return self._disk.value(path)

    def begin(self) -> None:
        """Sets aside what an interrupted teleport left, unless an earlier set is still waiting."""
        if self._directory.exists() and not self._earlier.exists():
            self._directory.rename(self._earlier)
        self.discard()

    def drop_earlier_seed(self, paths: Iterable[str]) -> None:
        """Removes an earlier seed.

        A seed is always sent whole, and the disk may lack room for two.
        """
        if self._earlier.exists():
            shutil.rmtree(self._earlier / "repositories", ignore_errors=True)
            for path in paths:
                with contextlib.suppress(OSError):  # That file had not been made.
                    (self._earlier / "files" / path).unlink()

    def make_folders(self, paths: Iterable[str]) -> None:
        for directory in {path.rpartition("/")[0] for path in paths} | {""}:
            (self.files / directory).mkdir(parents=True, exist_ok=True)

    def add_repository(self, prefix: str, object_format: str) -> Repository:
        place = self._directory / "repositories" / exchange_name(prefix)
        place.mkdir(parents=True)
        git.git(place, "init", "--quiet", "--template=", f"--object-format={object_format}")
        own = place / ".git"
        (own / "hooks").mkdir()
        self.new_repositories[prefix] = Repository(place, own, own, object_format)
        return self.new_repositories[prefix]

    def prepare(self, plan: Plan) -> None:
        edits = plan.edits.get(FILES, {})
        # Line endings, a filter or an edit may mean that a file is not what its object holds.
        for path in [path for path, file in self.made.items() if file.value != edits.get(path)]:
            del self.made[path]
            (self.files / path).unlink()
            with contextlib.suppress(OSError):  # It is not empty.
                os.removedirs((self.files / path).parent)
        paths = [path for path, new in edits.items() if path not in self.made and has_content(new)]
        self.make_folders(paths)
        # Earlier copies are hard-linked in, so that rsync sends only the differences. rsync
        # replaces each link, and never writes through it.
        for root in filter(Path.exists, (self._earlier / "files", plan.root)):
            disk = Disk(root)
            for path in paths:
                if (found := disk.lstat(path)) and stat.S_ISREG(found.st_mode):
                    with contextlib.suppress(FileExistsError):
                        os.link(root / path, self.files / path)
        shutil.rmtree(self._earlier, ignore_errors=True)

        for prefix in prefixes(plan.edits) - plan.removed:
            self.lfs(prefix).mkdir(parents=True)
            if not (prefix in self.new_repositories or plan.present.repository(prefix)):
                self.add_repository(prefix, plan.wanted[f"repository:{prefix}"]["format"])

    def take_file(self, about: dict[str, Any], content: bytes) -> None:
        """Writes a file as rsync would: never through a link, and with the replaced file's mode."""
        target = self.files / about["file"]
        replaced = self._disk.lstat(about["file"])
        target.unlink(missing_ok=True)
        with open(
            os.open(target, os.O_WRONLY | os.O_CREAT | os.O_EXCL, about["mode"]), "wb"
        ) as new:
            new.write(content)
        if replaced:
            target.chmod(stat.S_IMODE(replaced.st_mode))
        if about["modified"] is not None:
            os.utime(target, ns=(about["modified"], about["modified"]))

    def take_pack(self, plan: Plan, prefix: str, blocks: Iterator[bytes]) -> None:
        """Indexes the pack straight into its repository. It is unused until a ref names it."""
        directory = (plan.present.repository(prefix) or self.new_repositories[prefix]).directory
        # With this flag, a pack may refer to objects that only the remote has.
        partial = ["--promisor"] * config.is_partial(plan.wanted.get(f"config:{prefix}", {}))
        with tempfile.TemporaryFile(dir=self._directory) as words:
            indexer = subprocess.Popen(
                [*git.COMMAND, "-C", directory, "index-pack", "--stdin", *partial],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=words,
                env=git.environment(),
            )
            with contextlib.suppress(BrokenPipeError), indexer:
                assert indexer.stdin
                indexer.stdin.writelines(blocks)
            if indexer.wait():
                words.seek(0)
                raise git.failure(directory, words.read())

    def check(self, needed: Changes, wanted: State) -> None:
        """Checks the digest of each file that arrived.

        `prepare` has checked those from the seed.
        """
        files = wanted.get(FILES, {})
        for path in needed.get(FILES, {}).keys() - self.made.keys():
            value = files.get(path)
            if not has_content(value) or (arrived := self.value(path)) == value:
                continue
            if not arrived or not value or arrived.split()[-1] != value.split()[-1]:
                raise TreeError(f"{path} did not arrive intact. Run the teleport again.")
            # Only the mode differs, since the file kept the mode of the one that it replaced.
            mode = (self.files / path).stat().st_mode & 0o666
            executable = stat.S_IXUSR | (mode & 0o044) >> 2
            (self.files / path).chmod(mode | executable if value.startswith("exec") else mode)

    def flush(self, needed: Changes) -> None:
        """Flushes everything except the files that were made from the seed."""
        edits = needed.get(FILES, {})
        flush_paths(
            self.files, (p for p in edits.keys() - self.made.keys() if has_content(edits[p]))
        )
        for prefix in prefixes(needed):
            flush_folder(self.lfs(prefix))

    def discard(self) -> None:
        shutil.rmtree(self._directory, ignore_errors=True)
