"""Listens for the egress questions of a workspace, for a command that has no viewer open.

While it listens, the owner counts as attached, and a connection to an unlisted host waits.
"""

import asyncio
import contextlib
import json
import threading

from onggi.connection.access import Access
from onggi.connection.reconnect import TRANSIENT_FAILURES, connected

ROUTE = "/v1/questions"
_TIMEOUT_SECONDS = 5


class Listener:
    """It listens from when it is made, until `close` or the end of this process."""

    def __init__(self, access: Access) -> None:
        self.entries: list[str] = []  # The open questions.
        self._tried = threading.Event()
        self._loop = asyncio.new_event_loop()
        self._task = self._loop.create_task(self._listen(access))
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()
        self._tried.wait(_TIMEOUT_SECONDS)

    def close(self) -> None:
        with contextlib.suppress(RuntimeError):  # The socket may have dropped, and the loop closed.
            self._loop.call_soon_threadsafe(self._task.cancel)
        self._thread.join(_TIMEOUT_SECONDS)

    def _run(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(asyncio.wait([self._task]))

    async def _listen(self, access: Access) -> None:
        try:
            with contextlib.suppress(*TRANSIENT_FAILURES):
                async with connected(access, ROUTE) as socket:
                    async for frame in socket:
                        self.entries = entries_in(frame)
                        self._tried.set()
        finally:
            self.entries = []
            self._tried.set()


def entries_in(frame: str | bytes) -> list[str]:
    with contextlib.suppress(ValueError, RecursionError, LookupError, TypeError):
        return [str(each["entry"]) for each in json.loads(frame)["questions"]]
    return []
