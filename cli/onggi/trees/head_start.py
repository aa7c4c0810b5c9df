"""What a first teleport does here while its sandbox starts."""

from contextlib import ExitStack

from onggi.trees.fingerprints import Fingerprints
from onggi.trees.git import reported
from onggi.trees.seeding import Seed
from onggi.trees.survey import Survey


class HeadStart(ExitStack):
    """Nothing depends on `take`: what it has not done is done when it is needed."""

    def __init__(self, survey: Survey) -> None:
        super().__init__()
        self.survey = survey
        self.seed = self.enter_context(Seed(survey))
        self.files: Fingerprints | None = None

    def take(self) -> None:
        with reported():
            self.seed.start()
            self.files = Fingerprints(self.survey, {}, {})
