"""Work that a teleport does here while it would otherwise only wait for the sandbox."""

from collections.abc import Callable
from contextlib import ExitStack

from onggi.state.failures import reported
from onggi.transfer.push.seed import Seed
from onggi.transfer.push.survey import Survey


class Prefetch(ExitStack):
    def __init__(self, survey: Survey) -> None:
        super().__init__()
        self.survey = survey
        self.seed = self.enter_context(Seed(survey))
        # These run once the sandbox has been given something to work on.
        self.tasks: list[Callable[[], object]] = []

    def start(self) -> None:
        """Call this while a new sandbox starts. Otherwise the seed is made when it is needed."""
        with reported():
            self.seed.start()

    def run_tasks(self) -> None:
        while self.tasks:
            self.tasks[0]()
            # It is removed afterwards, so that a task that a lost link cut short runs again.
            del self.tasks[0]
