"""Asks `onggi_worker.trees.uploads` what was sent to a directory, and checks its answer."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from onggi.connection.child import Child
from onggi.connection.ssh import Ssh
from onggi.state import folders
from onggi.transfer.baseline.contents import Contents
from onggi.transfer.pull.helper import Remote, checked_edits
from onggi_common.sandbox import SANDBOX_PYTHON
from onggi_common.trees.landmarks import Landmarks
from onggi_common.trees.state import FILES, State, changed
from onggi_common.trees.wire import Wire, nonsense

_TELLER = (SANDBOX_PYTHON, "-m", "onggi_worker.trees.uploads", "tell")
_MOST_REPLY_BYTES = 256 << 20
# The sandbox does not get to say which nested repositories here take part in a pull.
_SECTIONS = (FILES, "index:", "refs:", "control:")


@dataclass(frozen=True)
class Upload:
    state: State
    # A teleport says which path it came from. The stock client's upload has the other two.
    source: str
    id: str
    landmarks: Landmarks


class Uploads:
    def __init__(self, wire: Wire) -> None:
        self._wire = wire
        try:
            reply = wire.read()
        except EOFError:  # a sandbox of an older version has no such program
            reply = {"uploads": [], "copies": []}
        match reply:
            case {"uploads": [*listed], "copies": [*copies]}:
                self.listed = list(map(_checked, listed))
                self._copies = list(map(str, copies))
            case _:
                raise nonsense()

    def keep_copies(self, workspace_id: str) -> None:
        """Fetches the uncommitted files as they were uploaded, for line merges."""
        if not self._copies:
            return
        (records := folders.of_workspace(workspace_id)).mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=records) as folder:
            with contextlib.suppress(EOFError, BrokenPipeError):  # they only spare a conflict
                Remote(self._wire).files(self._copies, Path(folder))
            Contents(workspace_id).keep(Path(folder).iterdir())


@contextlib.contextmanager
def connect(ssh: Ssh, directory: str) -> Iterator[Uploads]:
    with Child(ssh.command([*_TELLER, directory]), ssh.env) as teller, teller.stdout:
        assert teller.process.stdin
        yield Uploads(Wire(teller.stdout, teller.process.stdin, _MOST_REPLY_BYTES))


def _checked(record: object) -> Upload:
    if not (isinstance(record, dict) and isinstance(state := record.get("state"), dict)):
        raise nonsense()
    times = record.get("landmarks", {})
    if not (isinstance(times, dict) and all(isinstance(each, int) for each in times.values())):
        raise nonsense()
    sections = {name: checked_edits(name, state[name]) for name in _SECTIONS if name in state}
    source, upload_id = (str(record.get(key, ""))[:4096] for key in ("source", "id"))
    return Upload(changed({}, sections), source, upload_id, times)
