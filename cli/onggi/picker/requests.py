"""Makes the picker's calls to the server on threads, so that no key waits for one."""

import threading
import time
from collections.abc import Callable

from textual.message import Message

from onggi.api.client import Client
from onggi.api.models import Quota, Workspace
from onggi.errors import OnggiError
from onggi.picker.rows import Row
from onggi.workspaces import descriptions, lifecycle

_REST_SECONDS = 2.0
# After each listing, the picker waits this many times as long as the listing took, up to the limit,
# to spare a slow server.
_REST_FACTOR, _LONGEST_REST_SECONDS = 4, 10.0


class Listed(Message):
    def __init__(self, workspaces: list[Workspace], quota: Quota) -> None:
        super().__init__()
        self.workspaces, self.quota = workspaces, quota


class Outage(Message):
    def __init__(self, cause: str) -> None:
        super().__init__()
        self.cause = cause


class Changed(Message):
    def __init__(self, outcome: str) -> None:
        super().__init__()
        self.outcome = outcome


class Checked(Message):
    def __init__(self, row: Row, warnings: list[str], kept_days: float) -> None:
        super().__init__()
        self.row, self.warnings, self.kept_days = row, warnings, kept_days


class Unchecked(Message):
    def __init__(self, row: Row, cause: str) -> None:
        super().__init__()
        self.row, self.cause = row, cause


class Requests:
    """Polls the listing and makes changes. Each outcome is posted to the app as a message."""

    def __init__(self, client: Client, post: Callable[[Message], object]) -> None:
        self._client, self._post = client, post
        self._due = threading.Event()
        self._stopped = False

    def start(self) -> None:
        threading.Thread(target=self._poll, daemon=True).start()

    def stop(self) -> None:
        self._stopped = True
        self._due.set()

    def rename(self, workspace: Workspace, name: str) -> None:
        done = f"Renamed {workspace.name} to {name}."
        self._change(
            lambda: lifecycle.rename(self._client, workspace.id, name), done, "Not renamed"
        )

    def hibernate(self, workspace: Workspace) -> None:
        done = f"{workspace.name} is hibernating."
        self._change(
            lambda: self._client.hibernate(workspace.id, wait=False), done, "Not hibernated"
        )

    def wake(self, workspace: Workspace) -> None:
        done = f"{workspace.name} is waking."
        self._change(lambda: self._client.wake(workspace.id, wait=False), done, "Not woken")

    def check(self, row: Row) -> None:
        """Looks for the work that is only in the workspace, and asks how long the trash lasts."""

        def check() -> None:
            from onggi.workspaces.unpulled import warnings

            try:
                days = self._client.trash_days()
            except (OnggiError, OSError) as error:
                self._tell(Unchecked(row, str(error)))
            else:
                self._tell(Checked(row, warnings(self._client, row.workspace, most=3), days))

        threading.Thread(target=check, daemon=True).start()

    def delete(self, row: Row) -> None:
        self._attempt(lambda: self._delete(row), "Not deleted")

    def _delete(self, row: Row) -> str:
        if not row.session:
            trashed = lifecycle.delete(self._client, row.workspace.id, wait=False)
            return descriptions.deletion(row.workspace.name, trashed)
        current = self._client.find(row.workspace.id).session(row.session.name)
        if not current or current.started_at != row.session.started_at:
            raise OnggiError(f"that session {row.session.name} has already gone")
        self._client.delete_session(row.workspace.id, current.name)
        return f"Deleted {current.name}."

    def _change(self, call: Callable[[], object], done: str, failed: str) -> None:
        def change() -> str:
            call()
            return done

        self._attempt(change, failed)

    def _attempt(self, call: Callable[[], str], failed: str) -> None:
        def attempt() -> None:
            try:
                self._tell(Changed(call()))
            except (OnggiError, OSError) as error:
                self._tell(Changed(f"{failed}: {error}"))
            self._due.set()

        # This thread is no daemon, so a change is finished even if the user quits at once.
        threading.Thread(target=attempt).start()

    def _poll(self) -> None:
        while not self._stopped:
            began = time.monotonic()
            try:
                self._tell(Listed(self._client.workspaces(quick=True), self._client.quota()))
            except (OnggiError, OSError) as error:
                self._tell(Outage(str(error)))
            rest = min(_REST_FACTOR * (time.monotonic() - began), _LONGEST_REST_SECONDS)
            self._due.wait(max(rest, _REST_SECONDS))
            self._due.clear()

    def _tell(self, message: Message) -> None:
        if not self._stopped:
            self._post(message)
