"""Tells viewers when the workspace's listing is worth reading again, so that they need not poll.

All of a workspace's viewers meet here, whichever replica they came by. One that has been told will
list, so until a listing has come it need not hear of more output.
"""

from onggi_worker.sessions.outbox import Outbox
from onggi_worker.sessions.paced_outbox import PacedOutbox


class News:
    def __init__(self) -> None:
        # Each with the session that it shows, of which its link tells it anyway.
        self._viewers: dict[PacedOutbox, str] = {}
        self._up_to_date: dict[PacedOutbox, str] = {}

    def add(self, viewer: PacedOutbox, session: str) -> None:
        """It is told at once, since it may have missed something on its way here."""
        self._viewers[viewer] = session
        viewer.tell_of_change()

    def remove(self, viewer: Outbox) -> None:
        if isinstance(viewer, PacedOutbox):
            self._viewers.pop(viewer, None)
            self._up_to_date.pop(viewer, None)

    def listed(self) -> None:
        self._up_to_date = self._viewers.copy()

    def notice(self, session: str) -> None:
        """It has printed or ended."""
        for viewer in [each for each, shown in self._up_to_date.items() if shown != session]:
            del self._up_to_date[viewer]
            viewer.tell_of_change()

    def announce(self) -> None:
        """The store has changed. All are told, as a listing under way may have missed it."""
        for viewer in self._viewers:
            viewer.tell_of_change()
