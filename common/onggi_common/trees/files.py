"""Reads a tree's files without ever following a symbolic link."""

import hashlib
import os
import stat
from pathlib import Path

DIRECTORY = "directory"
LINK = "link "
_LARGEST_COMPARED = 2**27


def has_content(value: str | None) -> bool:
    """Whether the value stands for a regular file.

    Any other value needs no content to go with it.
    """
    return value is not None and value.startswith(("file ", "executable "))


def content_value(mode: int, sha256: str) -> str:
    return f"{'executable' if mode & stat.S_IXUSR else 'file'} {sha256}"


def digest(path: str) -> str:
    found = hashlib.sha256()
    # For small files this takes about 60% of the time that hashlib.file_digest does.
    descriptor = os.open(path, os.O_RDONLY)
    try:
        while block := os.read(descriptor, 2**16):
            found.update(block)
    finally:
        os.close(descriptor)
    return found.hexdigest()


def is_contained(old: Path, new: Path) -> bool:
    """Whether the new file has all of the old one's lines, in their order."""
    if not (new.is_file() and old.stat().st_size <= new.stat().st_size <= _LARGEST_COMPARED):
        return False
    with old.open("rb") as earlier, new.open("rb") as later:
        rest = (line.removesuffix(b"\n") for line in later)
        return all(line.removesuffix(b"\n") in rest for line in earlier)


class Disk:
    """One view of a tree.

    It caches which directories are real, so make a new one after a change.
    """

    def __init__(self, root: Path) -> None:
        self._root = f"{root}/"
        self._real = {"": True}

    def is_directory(self, path: str) -> bool:
        if path not in self._real:
            found = self.lstat(path)
            self._real[path] = found is not None and stat.S_ISDIR(found.st_mode)
        return self._real[path]

    def is_file_or_link(self, path: str) -> bool:
        found = self.lstat(path)
        return found is not None and stat.S_IFMT(found.st_mode) in (stat.S_IFREG, stat.S_IFLNK)

    def lstat(self, path: str) -> os.stat_result | None:
        if not self.is_directory(path.rpartition("/")[0]):
            return None
        try:
            return os.lstat(self._root + path)
        except FileNotFoundError:
            return None

    def value(self, path: str) -> str | None:
        found = self.lstat(path)
        return found and self.read(path, found)

    def read(self, path: str, found: os.stat_result) -> str:
        """Gives the value of something that `lstat` has just found."""
        if stat.S_ISDIR(found.st_mode):
            return DIRECTORY
        if stat.S_ISLNK(found.st_mode):
            return LINK + os.readlink(self._root + path)
        if not stat.S_ISREG(found.st_mode):
            return "special"
        return content_value(found.st_mode, digest(self._root + path))
