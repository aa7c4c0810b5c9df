"""Keeps workspaces' own systems, and the images that they share.

In a workspace's folder, `system/whole` is a system that shares nothing. Otherwise `system/image` is
a link to a shared image, and the supervisor lays `system/changes` over that.
"""

import contextlib
import os
import time
from pathlib import Path

from onggi_common.home.files import flush
from onggi_common.sandbox import ARRIVED_SYSTEM
from onggi_controller.runtimes.interface import RuntimeFailedError
from onggi_controller.runtimes.local.folder import Folder
from onggi_controller.runtimes.local.removal import remove_tree

_KEPT_UNUSED_SECONDS = 7 * 86400
_JUST_USED_SECONDS = 60


class Images:
    def __init__(self, directory: Path) -> None:
        self._directory = directory

    def has(self, key: str) -> bool:
        """This counts as a use, so the image is still there when it is adopted."""
        try:
            os.utime(self._directory / key)
        except FileNotFoundError:
            return False
        return True

    def adopt(self, folder: Folder, key: str) -> None:
        """The sandbox must be stopped. With a `key`, its system is or becomes that shared image."""
        arrived, draft = folder.home / ARRIVED_SYSTEM, folder.path / "system.new"
        remove_tree(draft)
        draft.mkdir(0o700)
        if key and self.has(key):
            remove_tree(arrived)
        elif arrived.is_symlink() or not arrived.is_dir():
            raise RuntimeFailedError("Its system did not arrive. Delete it and make a new one.")
        elif key:
            self._share(arrived, key)
        else:
            arrived.rename(draft / "whole")
        if key:
            (draft / "image").symlink_to(os.path.relpath(self._directory / key, draft))
        flush(draft)
        remove_tree(folder.system)
        draft.rename(folder.system)
        flush(folder.path)

    def _share(self, arrived: Path, key: str) -> None:
        self._directory.mkdir(0o700, exist_ok=True)
        try:
            arrived.rename(self._directory / key)
        except OSError:
            if not self.has(key):
                raise
            remove_tree(arrived)  # Another workspace fetched it at the same time.
        self.has(key)
        flush(self._directory)

    def prune(self, workspaces: Path, *, short_of_disk: bool) -> None:
        """Removes the images that no workspace is made from, and that none has lately asked for."""
        cutoff = time.time() - (_JUST_USED_SECONDS if short_of_disk else _KEPT_UNUSED_SECONDS)
        if not (
            old := [each for each in self._directory.glob("*") if each.stat().st_mtime < cutoff]
        ):
            return
        used = set()
        for each in workspaces.iterdir():
            with contextlib.suppress(FileNotFoundError, NotADirectoryError):
                used.add((Folder(each).system / "image").readlink().name)
        for each in old:
            # Half an image must not keep its name.
            if each.name not in used and each.stat().st_mtime < cutoff:
                remove_tree(each.rename(each.with_suffix(".old")))
