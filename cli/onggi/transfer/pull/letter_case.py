"""Tells `Components` from `components` on a disk that ignores case."""

import os
from collections import Counter
from collections.abc import Collection, Iterable
from pathlib import Path

from onggi_common.sync.names import fold
from onggi_common.trees.files import Disk
from onggi_common.trees.state import folders_of


def case_variants(paths: Iterable[str]) -> set[str]:
    """Gives those of the paths and their folders that also occur in another spelling."""
    names = set(paths)
    names |= folders_of(names)
    counts = Counter(map(fold, names))
    return {name for name in names if counts[fold(name)] > 1}


class ExactCaseDisk(Disk):
    """Each of the `exact` paths exists only if its folder lists it in just that spelling.

    Any other path is found as git finds it, in whichever spelling the disk accepts.
    """

    def __init__(self, root: Path, exact: Collection[str]) -> None:
        super().__init__(root)
        self._top, self._exact = root, exact
        self._listings: dict[str, set[str]] = {}

    def lstat(self, path: str) -> os.stat_result | None:
        found = super().lstat(path)
        if not found or path not in self._exact:
            return found
        folder, _, name = path.rpartition("/")
        return found if name in self._listing(folder) else None

    def respell(self, folder: str) -> None:
        """Renames a folder that exists under another spelling to this one."""
        if self.lstat(folder) or not Disk(self._top).is_directory(folder):
            return
        above, _, name = folder.rpartition("/")
        for other in self._listing(above):
            if fold(other) == fold(name):
                (self._top / above / other).rename(self._top / folder)

    def _listing(self, folder: str) -> set[str]:
        if folder not in self._listings:
            self._listings[folder] = set(os.listdir(self._top / folder))
        return self._listings[folder]
