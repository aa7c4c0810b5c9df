"""Gives the surveyed files their values, reading only those that changed since the last time."""

import time
from collections.abc import Iterable

from onggi.trees.survey import Survey
from onggi_common.trees.files import DIRECTORY, Disk
from onggi_common.trees.state import Section

# A file written twice within one tick of a coarse clock keeps its stamp.
_SETTLED_NANOSECONDS = 2 * 10**9


class Fingerprints:
    def __init__(self, survey: Survey, earlier_values: Section, earlier_stamps: Section) -> None:
        self._root = survey.root
        self.values: Section = dict.fromkeys(survey.directories, DIRECTORY)
        self._stamps: Section = {}
        # The stamps that can be trusted next time.
        self.settled_stamps: Section = {}
        disk, settled_before = Disk(survey.root), time.time_ns() - _SETTLED_NANOSECONDS
        for path in survey.files:
            stamp, changed_at = _stamp(disk, path)
            value = earlier_values[path] if earlier_stamps.get(path) == stamp else disk.value(path)
            if value is None:
                continue
            self.values[path], self._stamps[path] = value, stamp
            if changed_at < settled_before:
                self.settled_stamps[path] = stamp

    def unsteady(self, paths: Iterable[str]) -> list[str]:
        """Those that were written to after they were read."""
        disk = Disk(self._root)
        return [path for path in paths if _stamp(disk, path)[0] != self._stamps[path]]


def _stamp(disk: Disk, path: str) -> tuple[str, int]:
    found = disk.lstat(path)
    if found is None:
        return "", 0
    fields = (found.st_size, found.st_mtime_ns, found.st_ctime_ns, found.st_ino)
    return "{:x} {:x} {:x} {:x}".format(*fields), found.st_ctime_ns
