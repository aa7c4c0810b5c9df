"""Opens files and folders one name at a time, whatever their modes, and never follows a link.

An owner may always change a mode. So if a mode denies us access, we widen it and later restore it.
"""

import contextlib
import os
import stat
from dataclasses import dataclass

from onggi_worker.system import own_system

_NO_LINK = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
READ, WRITE = os.R_OK | os.X_OK, os.R_OK | os.W_OK | os.X_OK


@dataclass
class Folder:
    descriptor: int
    mode_to_restore: int | None

    @classmethod
    def open(cls, name: bytes, parent: int | None, access: int = READ) -> "Folder":
        mode = os.lstat(name, dir_fd=parent).st_mode
        shut = stat.S_ISDIR(mode) and not os.access(name, access, dir_fd=parent)
        if shut:
            os.chmod(name, stat.S_IMODE(mode) | access << 6, dir_fd=parent)
        descriptor = os.open(name, _NO_LINK | os.O_DIRECTORY, dir_fd=parent)
        return cls(descriptor, stat.S_IMODE(mode) if shut else None)

    def names(self) -> list[bytes]:
        """Returns the names in reverse order, so that `pop` yields them sorted."""
        return sorted(map(os.fsencode, os.listdir(self.descriptor)), reverse=True)

    def close(self) -> None:
        try:
            if self.mode_to_restore is not None:
                os.fchmod(self.descriptor, self.mode_to_restore)
        finally:
            os.close(self.descriptor)


def grafts() -> dict[bytes, bytes]:
    """Gives the folders outside the home that a snapshot holds, by their names in it."""
    system = own_system.to_keep()
    return {os.fsencode(own_system.PACKED_NAME): os.fsencode(system)} if system else {}


def open_file(name: bytes, parent: int, mode: int) -> int:
    try:
        return os.open(name, _NO_LINK, dir_fd=parent)
    except PermissionError:
        os.chmod(name, mode | stat.S_IRUSR, dir_fd=parent)
    try:
        return os.open(name, _NO_LINK, dir_fd=parent)
    finally:
        os.chmod(name, mode, dir_fd=parent)


def remove(path: str | bytes, parent: int | None = None) -> None:
    """Removes whatever has this name, if anything does."""
    try:
        mode = os.lstat(path, dir_fd=parent).st_mode
    except FileNotFoundError:
        return
    if stat.S_ISDIR(mode):
        with contextlib.closing(Folder.open(os.fsencode(path), parent, WRITE)) as folder:
            empty(folder)
        os.rmdir(path, dir_fd=parent)
    else:
        os.unlink(path, dir_fd=parent)


def empty(folder: Folder) -> None:
    """Removes the folder's contents.

    `shutil.rmtree` recurses, and fails at a read-only folder such as Go's module cache.
    """
    stack = [(b"", folder, folder.names())]
    while True:
        own_name, current, names = stack[-1]
        if names:
            name = names.pop()
            if stat.S_ISDIR(os.lstat(name, dir_fd=current.descriptor).st_mode):
                inner = Folder.open(name, current.descriptor, WRITE)
                stack.append((name, inner, inner.names()))
            else:
                os.unlink(name, dir_fd=current.descriptor)
        elif current is folder:
            return
        else:
            stack.pop()
            current.close()
            os.rmdir(own_name, dir_fd=stack[-1][1].descriptor)
