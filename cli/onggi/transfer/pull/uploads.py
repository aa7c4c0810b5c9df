"""Asks `onggi_worker.trees.uploads` what was sent to a directory, and checks its answer."""

import contextlib
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from onggi.connection.helper import HelperEndedError, malformed_reply
from onggi.connection.ssh import Ssh
from onggi.state import folders
from onggi.transfer.baseline.contents import Contents
from onggi.transfer.pull.helper import FileSource, checked_edits
from onggi_common.trees.landmarks import Landmarks
from onggi_common.trees.state import FILES, State, changed

# The sandbox does not get to say which nested repositories here take part in a pull.
_SECTIONS = (FILES, "index:", "refs:", "control:")


@dataclass(frozen=True)
class Upload:
    state: State
    # A teleport records only `source`. An upload of the stock client has `id` and `landmarks`.
    source: str
    id: str
    landmarks: Landmarks


class UploadsHelper(FileSource):
    module = "onggi_worker.trees.uploads"

    def __init__(self, ssh: Ssh, directory: str) -> None:
        super().__init__(ssh, directory)
        self._copies: list[str] = []

    def uploads(self) -> list[Upload]:
        """Gives the directory's uploads, oldest first. Call it once, before `keep_copies`."""
        match self.read():
            case {"uploads": [*listed], "copies": [*copies]}:
                self._copies = list(map(str, copies))
                return list(map(_checked, listed))
        raise malformed_reply()

    def keep_copies(self, workspace_id: str) -> None:
        """Fetches the uncommitted files as they were uploaded, for line merges."""
        if not self._copies:
            return
        (records := folders.of_workspace(workspace_id)).mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=records) as folder:
            with contextlib.suppress(HelperEndedError):  # The copies only help to avoid a conflict.
                self.files(self._copies, Path(folder))
            Contents(workspace_id).keep(Path(folder).iterdir())


def _checked(record: object) -> Upload:
    if not (isinstance(record, dict) and isinstance(state := record.get("state"), dict)):
        raise malformed_reply()
    times = record.get("landmarks", {})
    if not (isinstance(times, dict) and all(isinstance(each, int) for each in times.values())):
        raise malformed_reply()
    sections = {name: checked_edits(name, state[name]) for name in _SECTIONS if name in state}
    source, upload_id = (str(record.get(key, ""))[:4096] for key in ("source", "id"))
    return Upload(changed({}, sections), source, upload_id, times)
