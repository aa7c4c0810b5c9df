"""Where an agent runs in the sandbox."""

from pathlib import Path

from onggi_common.agents.interface import Adapter, Place
from onggi_worker.system.environment import user_environment


def place_for(adapter: Adapter, cwd: str) -> Place:
    """Returns the home, directory and environment that the agent's session will have."""
    return Place(Path.home(), Path(cwd).resolve(), user_environment() | adapter.environment())
