"""Enforces the end of the install window, during which unlisted hosts are allowed.

Connections that only the window admitted are ended at its deadline, or when a new policy closes it.
"""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager

from onggi_sidekick.policy.rules import Policy
from onggi_sidekick.policy.stored import StoredPolicy

_UNBOUNDED = contextlib.nullcontext(lambda: None)


class InstallWindow:
    def __init__(self, policy: StoredPolicy) -> None:
        self._policy = policy
        self._limits: set[asyncio.Timeout] = set()
        policy.listeners.append(self._follow_policy)

    def bounding(self, policy: Policy | None) -> AbstractAsyncContextManager[Callable[[], None]]:
        """Returns a context that raises TimeoutError when the window ends, if it is open now.

        The context yields a function that exempts the block. The block must include the dial, or a
        connection that is slow to open could outlast the window.
        """
        is_open = policy and policy.install_until is not None
        return self._bounding() if is_open else _UNBOUNDED

    @contextlib.asynccontextmanager
    async def _bounding(self) -> AsyncIterator[Callable[[], None]]:
        async with asyncio.timeout(None) as limit:

            def exempt() -> None:
                self._limits.discard(limit)
                if not limit.expired():
                    limit.reschedule(None)

            self._limits.add(limit)
            self._schedule(limit)
            try:
                yield exempt
            finally:
                self._limits.discard(limit)

    def _follow_policy(self) -> None:
        for limit in self._limits:
            if not limit.expired():
                self._schedule(limit)

    def _schedule(self, limit: asyncio.Timeout) -> None:
        limit.reschedule(asyncio.get_running_loop().time() + self._seconds_left())

    def _seconds_left(self) -> float:
        until = self._policy.current and self._policy.current.install_until
        return max(0, (until or 0) - time.time())
