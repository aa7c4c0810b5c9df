"""Caches what workers last reported, so that a quick listing need ask only a few of them.

Only the store decides whether a session exists or has ended. Replicas can therefore differ only in
a session's viewers and start-up state, and in its activity within the last stored minute.
"""

import heapq
import time
from collections import OrderedDict
from collections.abc import Sequence
from typing import NamedTuple

MOST_ASKED = 20
_FRESH_SECONDS = 1.0
_MOST_KEPT = 20_000


class CachedSession(NamedTuple):
    last_activity_at: float
    viewers: int
    startup_state: str | None = None


# The key is a session's name and start time.
CachedSessions = dict[tuple[str, float], CachedSession]


class SessionCache:
    def __init__(self) -> None:
        self._asked: OrderedDict[str, tuple[float, CachedSessions]] = OrderedDict()

    def choose_stale(self, workspace_ids: Sequence[str]) -> set[str]:
        """Picks the few that were asked longest ago, and marks them so other listings skip them."""
        cutoff = time.monotonic() - _FRESH_SECONDS
        asked_at = {each: self._asked.get(each, (float("-inf"),))[0] for each in workspace_ids}
        due = (each for each in workspace_ids if asked_at[each] < cutoff)
        chosen = heapq.nsmallest(MOST_ASKED, due, key=asked_at.__getitem__)
        for each in chosen:
            self.keep(each, self.of(each))
        return set(chosen)

    def of(self, workspace_id: str) -> CachedSessions:
        return self._asked.get(workspace_id, (0.0, {}))[1]

    def keep(self, workspace_id: str, reports: CachedSessions) -> None:
        self._asked[workspace_id] = (time.monotonic(), reports)
        self._asked.move_to_end(workspace_id)
        if len(self._asked) > _MOST_KEPT:
            self._asked.popitem(last=False)
