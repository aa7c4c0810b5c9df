"""Work that a teleport does here while it would otherwise only wait for the sandbox."""

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

from onggi.trees.fingerprints import Fingerprints
from onggi.trees.git import reported
from onggi.trees.seeding import Seed
from onggi.trees.survey import Survey
from onggi_common.trees.state import FILES


class HeadStart(ExitStack):
    def __init__(self, survey: Survey) -> None:
        super().__init__()
        self.survey = survey
        self.seed = self.enter_context(Seed(survey))
        # To be done once the sandbox has the offer, and is busy with it.
        self.chores: list[Callable[[], object]] = []
        self._early: Fingerprints | None = None

    def take(self) -> None:
        """For while a new sandbox starts. Without it, each step is done when it is needed."""
        with reported():
            self.seed.start()
            self._early = Fingerprints(self.survey, {}, {})

    def fingerprints(self, record: dict[str, Any]) -> Fingerprints:
        """As the files are now, since a start may have taken minutes."""
        if self._early:
            return Fingerprints(self.survey, self._early.values, self._early.settled_stamps)
        earlier = record.get("state", {}).get(FILES, {})
        return Fingerprints(self.survey, earlier, record.get("stamps", {}))

    def do_chores(self) -> None:
        while self.chores:
            self.chores[0]()
            del self.chores[0]  # one that a lost link cut short is done again
