"""Ends open sockets, streams and long requests once their key or role is gone.

A revocation may come from another replica or from `onggi admin`, so the store is asked: once a
second for all connections together, and never while there are none.
"""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator

from onggi_controller.errors import UnauthenticatedError, UnavailableError
from onggi_controller.store import roles
from onggi_controller.store.database import Store

LOOK_SECONDS = 1.0

log = logging.getLogger(__name__)


class OpenClaims:
    def __init__(self) -> None:
        self._open: dict[asyncio.Timeout, roles.Claim] = {}
        self._reasons: dict[asyncio.Timeout, str] = {}
        self._looking: asyncio.Task[None] | None = None

    @contextlib.asynccontextmanager
    async def holding(self, store: Store, claim: roles.Claim) -> AsyncIterator[None]:
        """Interrupts its body with UnauthenticatedError when the claim lapses."""
        scope = asyncio.timeout(None)
        try:
            async with scope:
                self._open[scope] = claim
                if not self._looking or self._looking.done():
                    self._looking = asyncio.create_task(self._keep_looking(store))
                yield
        except TimeoutError:
            if not scope.expired():
                raise
            raise UnauthenticatedError(self._reasons[scope]) from None
        finally:
            self._open.pop(scope, None)
            self._reasons.pop(scope, None)

    async def end_lapsed(self, store: Store) -> None:
        """Call this after a revocation, so that this replica's connections end at once."""
        if not (asked := dict(self._open)):
            return
        # An outage of the database revokes nothing, and must not close every terminal.
        with contextlib.suppress(UnavailableError):
            reasons = await store.read(roles.lapsed, set(asked.values()))
            for scope, claim in asked.items():
                if claim in reasons and scope in self._open:
                    del self._open[scope]
                    self._reasons[scope] = reasons[claim]
                    scope.reschedule(0)

    async def _keep_looking(self, store: Store) -> None:
        while self._open:
            await asyncio.sleep(LOOK_SECONDS)
            try:
                await self.end_lapsed(store)
            except Exception:
                log.exception("looking for revoked connections failed")
