import contextlib
import itertools

import pytest

from tests.sidekick.rig import Rig

_serials = itertools.count()


@pytest.fixture
def rig(network, tmp_path):
    with contextlib.closing(Rig(network, tmp_path)) as rig:
        yield rig


@pytest.fixture
def mock(network):
    """Starts a mock under a name of its own, until the test ends."""
    with contextlib.ExitStack() as stack:

        def start(kind, *arguments, **options):
            name = f"host{next(_serials)}.sidekick.test"
            return stack.enter_context(kind(network, name, *arguments, **options))

        yield start
