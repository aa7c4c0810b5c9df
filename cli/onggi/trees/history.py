"""Streams the git objects that the sandbox lacks, and no object that is merely lying about."""

import os
import tempfile
from collections.abc import Generator

from onggi.trees.describing import Description, staged_objects
from onggi.trees.processes import Child
from onggi_common.trees import config, git
from onggi_common.trees.git import terminated
from onggi_common.trees.repositories import tips
from onggi_common.trees.state import State

# Stored deltas are reused; a search for new ones would take longer than sending does.
_PACK = ("pack-objects", "--stdout", "--quiet", "--delta-base-offset", "--window=0")


def missing_objects(described: Description, needed: State, have: list[str], whole: bool) -> str:
    """A list for pack-objects. With `whole`, `have` is not taken to imply its ancestors."""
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
    directory = described.repository.directory
    with tempfile.TemporaryFile() as listing:
        listing.write(os.fsencode(objects))
        listing.seek(0)
        command = [*git.COMMAND, "-C", str(directory), *_PACK, "--compression=1"]
        with Child(command, git.environment(), stdin=listing) as packer, packer.stdout:
            while block := packer.stdout.read(2**18):
                yield block
            if packer.process.wait():
                raise git.failure(directory, os.fsencode(packer.last_words()))
