"""Computes the surveyed files' values. It reads only files that changed since the last teleport."""

import hashlib
import time
from collections.abc import Iterable

from onggi.transfer.push.survey import Survey
from onggi_common.trees.files import DIRECTORY, Disk, content_value, has_content
from onggi_common.trees.stamps import is_settled, stamp_of
from onggi_common.trees.state import FILES, Section, State


class Fingerprints:
    def __init__(self, survey: Survey, earlier_values: Section, earlier_stamps: Section) -> None:
        self._survey = survey
        self.values: Section = dict.fromkeys(survey.directories, DIRECTORY)
        self._stamps: Section = {}
        # The stamps that can be trusted next time.
        self.settled_stamps: Section = {}
        disk, began = Disk(survey.root), time.time_ns()
        for path in survey.files:
            if not (found := disk.lstat(path)):
                continue
            if (content := survey.stand_ins.get(path)) is not None:
                self.values[path] = content_value(
                    found.st_mode, hashlib.sha256(content).hexdigest()
                )
                continue
            stamp = self._stamps[path] = stamp_of(found)
            is_known = earlier_stamps.get(path) == stamp
            self.values[path] = earlier_values[path] if is_known else disk.read(path, found)
            if is_settled(found, began):
                self.settled_stamps[path] = stamp

    def keep_exchanged(self, earlier: State) -> None:
        """Keeps the baseline's value for a file that has a stand-in, unless git's version changed.

        Sending the stand-in would undo edits that an earlier teleport sent.
        """
        for prefix, described in self._survey.repositories.items():
            before, now = (each.get(f"index:{prefix}", {}) for each in (earlier, described.state))
            for path in self._survey.stand_ins:
                name, value = path.removeprefix(prefix), earlier.get(FILES, {}).get(path, "")
                is_own = path.startswith(prefix) and name in now
                if is_own and has_content(value) and before.get(name) == now[name]:
                    self.values[path] = value

    def unstable(self, paths: Iterable[str]) -> list[str]:
        """Gives the paths that were written to after they were read."""
        disk = Disk(self._survey.root)
        return [
            path
            for path in paths
            if path not in self._survey.stand_ins
            if not (found := disk.lstat(path)) or stamp_of(found) != self._stamps[path]
        ]
