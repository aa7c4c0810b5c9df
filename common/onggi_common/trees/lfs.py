"""Git LFS's objects, which lie beside git's own and are named by the SHA-256 of their content."""

import re
from collections.abc import Iterable
from pathlib import Path

from onggi_common.trees.git import Repository, terminated

OBJECT_ID = re.compile("[0-9a-f]{64}")
# These are the settings that `git lfs install` makes.
FILTER = {
    "clean": "git-lfs clean -- %f",
    "smudge": "git-lfs smudge -- %f",
    "process": "git-lfs filter-process",
    "required": "true",
}


def directory(repository: Repository, entries: Iterable[tuple[str, str]]) -> Path:
    """`entries` is the repository's config."""
    return repository.common_directory / dict(entries).get("lfs.storage", "lfs") / "objects"


def place(object_id: str) -> str:
    """Gives the object's path inside the LFS directory."""
    return f"{object_id[:2]}/{object_id[2:4]}/{object_id}"


def stored(objects: Path) -> list[str]:
    return [each.name for each in objects.glob("*/*/*") if OBJECT_ID.fullmatch(each.name)]


def lacking(objects: Path, object_ids: Iterable[str]) -> set[str]:
    return {each for each in object_ids if not (objects / place(each)).exists()}


def pointed_at(repository: Repository, starts: Iterable[str], *more: str) -> set[str]:
    """Gives the LFS objects that the history from `starts` needs.

    `more` are options of rev-list.
    """
    options = ("--objects", "--no-object-names", "--missing=allow-any", "--ignore-missing")
    reachable = repository.git("rev-list", *options, "--stdin", *more, stdin=terminated(starts))
    sizes = repository.git("cat-file", "--batch-check", "--buffer", stdin=reachable)
    # A pointer is under 1024 bytes, and its fixed lines alone take more than 100.
    small = [name for name, size in re.findall(r"(\w+) blob (\d+)", sizes) if 99 < int(size) < 1024]
    blobs = repository.git("cat-file", "--batch", "--buffer", stdin=terminated(small))
    return set(re.findall(rf"\noid sha256:({OBJECT_ID.pattern})\n", blobs))
