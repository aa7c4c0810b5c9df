"""Tells viewers when the workspace's listing has changed, so that they need not poll.

All of a workspace's viewers are known here, whichever replica they came through. A viewer that has
been notified will fetch the listing, so it needs no notice of more output until the next listing.
"""

from onggi_worker.sessions.outbox import Outbox
from onggi_worker.sessions.paced_outbox import PacedOutbox


class ListingChanges:
    def __init__(self) -> None:
        # Each viewer's own session. It sees that session's output directly, and needs no notice of
        # it.
        self._viewers: dict[PacedOutbox, str] = {}
        self._up_to_date: dict[PacedOutbox, str] = {}

    def add(self, viewer: PacedOutbox, session: str) -> None:
        """Notifies the viewer at once, since it may have missed a change while connecting."""
        self._viewers[viewer] = session
        viewer.notify_of_change()

    def remove(self, viewer: Outbox) -> None:
        if isinstance(viewer, PacedOutbox):
            self._viewers.pop(viewer, None)
            self._up_to_date.pop(viewer, None)

    def listed(self) -> None:
        self._up_to_date = self._viewers.copy()

    def notice(self, session: str) -> None:
        """Call this when the session has printed or ended."""
        for viewer in [each for each, shown in self._up_to_date.items() if shown != session]:
            del self._up_to_date[viewer]
            viewer.notify_of_change()

    def announce(self) -> None:
        """Notifies all viewers of a change in the store, which a listing under way may miss."""
        for viewer in self._viewers:
            viewer.notify_of_change()
