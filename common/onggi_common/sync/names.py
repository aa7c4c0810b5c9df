"""Checks on file names, which some disks treat as equal to other names, such as `.git`."""

import os
import re
import unicodedata

LONGEST_PATH = 4096
_INVISIBLE_TO_HFS = re.compile("[\u200c-\u200f\u202a-\u202e\u206a-\u206f\ufeff]")
# NTFS drops trailing dots and spaces, allows a stream after a colon, and has the short name git~1.
_GIT = re.compile(r"(?:^|[/\\])(?:\.git|git~1)[. ]*(?:[:/\\]|\Z)")


def is_name(text: object) -> bool:
    """Whether what a sandbox sent can be a path, or a link's target, on this machine."""
    if not isinstance(text, str) or not 0 < len(text) <= LONGEST_PATH or "\0" in text:
        return False
    try:
        # Escaped bytes could spell a character that the checks on names would then not see.
        return os.fsdecode(os.fsencode(text)) == text
    except UnicodeError:
        return False


def fold(name: str) -> str:
    """Gives one result for all names that are equal when case and normalisation are ignored."""
    if name.isascii():
        return name.lower()
    visible = unicodedata.normalize("NFD", _INVISIBLE_TO_HFS.sub("", name))
    return unicodedata.normalize("NFD", visible.casefold())


def has_git(path: str) -> bool:
    """Whether any part of the path is `.git`, in any spelling."""
    return _GIT.search(fold(path)) is not None


def parent(path: str) -> str:
    return path.rpartition("/")[0]


def lineage(path: str) -> list[str]:
    """Gives the path, then each folder above it, up to "" for the root."""
    paths = [path]
    while paths[-1]:
        paths.append(parent(paths[-1]))
    return paths
