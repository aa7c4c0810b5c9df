"""Caps each workspace's open sockets on this replica, so that one cannot use up its descriptors.

Each kind has its own cap, so viewers never shut out a pull. Together they stay under what a pod's
sidekick accepts, which leaves room for the controller's own calls.
"""

import asyncio
from collections import Counter

from onggi_controller.errors import TooManyError

MAX_OF_A_KIND = 128
MAX_WATCHERS = 32
_KINDS = {"ssh": "SSH connections", "v1/questions": "watchers of egress questions"}


class OpenSockets:
    def __init__(self) -> None:
        self._open = Counter[tuple[str, str]]()

    def admit(self, workspace_id: str, path: str, *, watcher: bool = False) -> None:
        """Count the calling task, which serves one socket, until it ends."""
        kind = _KINDS.get(path.removeprefix(f"/w/{workspace_id}/"), "viewers")
        kind, most = ("watchers", MAX_WATCHERS) if watcher else (kind, MAX_OF_A_KIND)
        key = (workspace_id, kind)
        if self._open[key] >= most:
            raise TooManyError(f"the workspace has {most} {kind}; close one first")
        self._open[key] += 1
        task = asyncio.current_task()
        assert task
        task.add_done_callback(lambda _: self._release(key))

    def _release(self, key: tuple[str, str]) -> None:
        self._open[key] -= 1
        if not self._open[key]:
            del self._open[key]
