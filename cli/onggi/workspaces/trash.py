"""The server's trash, and this machine's records of the workspaces in it.

A workspace's records are kept for as long as it can be restored. Each deletion that this machine
learns of is noted, and the server is later asked which of those it has purged. Its answer can
remove only the records of noted workspaces.
"""

import contextlib
import hashlib
import uuid
from collections.abc import Collection
from pathlib import Path

from onggi.api.client import Client
from onggi.api.models import TrashedWorkspace
from onggi.errors import ApiError, OnggiError, UsageError
from onggi.state import directories, folders
from onggi.state.failures import reported
from onggi.text import local_time
from onggi.workspaces import descriptions
from onggi_common.home.paths import state_directory

_MOST_ASKED = 1000


class Trash:
    def __init__(self, client: Client) -> None:
        self._client = client

    def matching(self, reference: str) -> list[TrashedWorkspace]:
        """Matches by id, else by name, else by name in any case, else by the start of the id."""
        rows, wanted = self.listed(), reference.lower()
        return (
            [each for each in rows if each.id == wanted]
            or [each for each in rows if each.name == reference]
            or [each for each in rows if each.name.lower() == wanted]
            or [each for each in rows if wanted and each.id.startswith(wanted)]
        )

    def find(self, reference: str) -> TrashedWorkspace:
        if not (found := self.matching(reference)):
            raise ApiError(404, f"nothing in the trash matches {reference}; `onggi trash` lists it")
        if len(found) > 1:
            raise ambiguous(reference, found)
        return found[0]

    def advice_on(self, reference: str) -> str:
        """Gives advice if the reference matches a workspace in the trash, and "" otherwise."""
        with contextlib.suppress(OnggiError):
            if found := self.matching(reference):
                others = f" `onggi trash` lists all {len(found)} that match." * (len(found) > 1)
                return descriptions.in_the_trash(found[0]) + others
        return ""

    def advice_after(self, workspace_ids: Collection[str]) -> str:
        """Gives advice to append to the error that a directory no longer has these workspaces."""
        with contextlib.suppress(OnggiError):
            rows = self.listed()
            if own := [each for each in rows if each.id in workspace_ids]:
                return f".\n{descriptions.in_the_trash(own[0])}"
            if rows:
                return ".\n`onggi trash` lists those that were deleted, also by `run --rm`."
        return ""

    def listed(self) -> list[TrashedWorkspace]:
        """Gives the trash's contents, newest first. It also tidies this machine's records."""
        found = self._client.trashed()
        for each in found:
            if _has_records(each.id):
                self.note_deletion(each.id)
        self.forget_purged()
        return found

    def note_deletion_elsewhere(self, workspace_id: str) -> None:
        """Notes a deletion that was made elsewhere.

        It may be called many times for the same one.
        """
        if _has_records(workspace_id) and self.note_deletion(workspace_id):
            self.forget_purged()

    def note_deletion(self, workspace_id: str) -> bool:
        """Gives True if the deletion had not been noted before."""
        # A program that brings its own key may have no home directory.
        with contextlib.suppress(OSError):
            self._notes.mkdir(mode=0o700, parents=True, exist_ok=True)
            (self._notes / str(uuid.UUID(workspace_id))).touch(exist_ok=False)
            return True
        return False

    def forget(self, workspace_id: str) -> None:
        """Removes all that this machine knows about a workspace that has been purged."""
        forget_records(workspace_id)
        with contextlib.suppress(OSError):
            (self._notes / str(uuid.UUID(workspace_id))).unlink()

    def forget_purged(self) -> None:
        """Removes the records of purged workspaces. After a failure, the next call tries again."""
        with contextlib.suppress(OnggiError, OSError):
            noted = [each.name for each in self._notes.glob("????????-*")]
            for start in range(0, len(noted), _MOST_ASKED):
                asked = noted[start : start + _MOST_ASKED]
                for each in self._client.purged_among(asked):
                    self.forget(each)

    @property
    def _notes(self) -> Path:
        server = hashlib.sha256(self._client.transport.address.encode()).hexdigest()
        return state_directory() / "deleted-v1" / server


def forget_records(workspace_id: str) -> None:
    """Call this only after a purge: a restored workspace is pulled against its old records."""
    folders.forget_workspace(workspace_id)
    directories.forget(workspace_id)
    if (state_directory() / "pulls").exists():
        from onggi.transfer.journal import retention  # This is slow to import.

        with reported():
            retention.drop_contents(workspace_id)


def ambiguous(reference: str, trashed: list[TrashedWorkspace], live_id: str = "") -> UsageError:
    choices = [f"{live_id}  not deleted"] * bool(live_id)
    choices += (f"{each.id}  deleted {local_time(each.deleted_at)}" for each in trashed)
    return UsageError("\n  ".join([f"{reference} is ambiguous; use one of these ids:", *choices]))


def _has_records(workspace_id: str) -> bool:
    with contextlib.suppress(OSError):
        return folders.of_workspace(workspace_id).exists()
    return False
