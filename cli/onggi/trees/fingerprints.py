"""Gives the surveyed files their values, reading only those that changed since the last time."""

import time
from collections.abc import Iterable

from onggi.trees.survey import Survey
from onggi_common.trees.files import DIRECTORY, Disk
from onggi_common.trees.stamps import is_settled, stamp_of
from onggi_common.trees.state import Section


class Fingerprints:
    def __init__(self, survey: Survey, earlier_values: Section, earlier_stamps: Section) -> None:
        self._root = survey.root
        self.values: Section = dict.fromkeys(survey.directories, DIRECTORY)
        self._stamps: Section = {}
        # The stamps that can be trusted next time.
        self.settled_stamps: Section = {}
        disk, began = Disk(survey.root), time.time_ns()
        for path in survey.files:
            if not (found := disk.lstat(path)):
                continue
            stamp = self._stamps[path] = stamp_of(found)
            is_known = earlier_stamps.get(path) == stamp
            self.values[path] = earlier_values[path] if is_known else disk.read(path, found)
            if is_settled(found, began):
                self.settled_stamps[path] = stamp

    def unsteady(self, paths: Iterable[str]) -> list[str]:
        """Those that were written to after they were read."""
        disk = Disk(self._root)
        return [
            path
            for path in paths
            if not (found := disk.lstat(path)) or stamp_of(found) != self._stamps[path]
        ]
