"""Packs the git objects that the sandbox lacks. Unreachable objects are never sent."""

import os
import tempfile
from collections.abc import Generator, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from onggi.connection.child import Child
from onggi.git.description import Description, staged_objects
from onggi_common.trees import config, git
from onggi_common.trees.git import terminated
from onggi_common.trees.repositories import tips
from onggi_common.trees.state import State

# Stored deltas are reused; a search for new ones would take longer than sending does.
_PACK = ("pack-objects", "--quiet", "--delta-base-offset", "--window=0", "--compression=1")


def missing_objects(described: Description, needed: State, have: list[str], whole: bool) -> str:
    """Gives the list for pack-objects. With `whole`, the sandbox may lack ancestors of `have`."""
    prefix = described.prefix
    partial = config.is_partial(described.state.get(f"config:{prefix}", {}))

    def reachable(starts: list[str]) -> str:
        missing = "--missing=allow-any" if partial else "--missing=error"
        command = ("--no-replace-objects", "rev-list", "--objects", missing, "--ignore-missing")
        return described.repository.git(*command, "--stdin", stdin=terminated(starts))

    listed = ""
    if starts := tips(described.state if whole else needed, prefix):
        listed = reachable([*starts, *([] if whole else (f"^{commit}" for commit in have))])
    staged = list(staged_objects(needed.get(f"index:{prefix}", {})))
    return listed + (reachable(staged) if partial else terminated(staged))


def pack(described: Description, objects: str) -> Generator[bytes, None, None]:
    with _packer(described, objects, [*_PACK, "--stdout"], {}) as packer:
        while block := packer.stdout.read(2**18):
            yield block
        finish(packer, described.repository.directory)


def pack_into(folder: Path, described: Description, objects: str) -> AbstractContextManager[Child]:
    """Starts writing one pack and its index into the folder."""
    # Git would write its temporary pack into the user's repository. So this folder is made the
    # object directory, and the repository's objects become its alternate.
    own = described.repository.common_directory.resolve() / "objects"
    (folder / "info").mkdir()
    (folder / "own").symlink_to(own)  # A link is used, since the path may hold a line break.
    (folder / "info/alternates").write_text("own\n")
    settings = ("-c", "pack.packSizeLimit=0", "-c", "core.fsync=none")
    arguments = [*settings, *_PACK, f"{folder}/pack"]
    return _packer(described, objects, arguments, {"GIT_OBJECT_DIRECTORY": str(folder)})


def finish(packer: Child, directory: Path) -> None:
    if packer.process.wait():
        raise git.failure(directory, os.fsencode(packer.stderr_tail()))


@contextmanager
def _packer(
    described: Description, objects: str, arguments: list[str], env: dict[str, str]
) -> Iterator[Child]:
    with tempfile.TemporaryFile() as listing:
        listing.write(os.fsencode(objects))
        listing.seek(0)
        command = [*git.COMMAND, "-C", str(described.repository.directory), *arguments]
        with Child(command, git.environment() | env, stdin=listing) as packer, packer.stdout:
            yield packer
