"""Where an agent runs in the sandbox."""

from pathlib import Path

from onggi_common.agents.interface import Adapter, Place
from onggi_worker.system.environment import user_environment


def place_for(adapter: Adapter, cwd: str) -> Place:
    """As the session will see it."""
    return Place(Path.home(), Path(cwd).resolve(), user_environment() | adapter.environment())
