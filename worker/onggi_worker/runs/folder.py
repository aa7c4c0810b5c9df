"""A run's folder on the volume, outside the project: its options, state, log and patch.

Whoever holds the lock may write. The runner holds it for as long as it lives, so the lock alone
tells whether the run is running. The state is overwritten in place, which works on a full disk.
"""

import contextlib
import fcntl
import json
import shutil
import tempfile
import time
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path

from onggi_common.home.files import replace_privately
from onggi_worker.runs.log import Log, shortened
from onggi_worker.runs.options import Options
from onggi_worker.system.environment import in_home

_RUNS = ".local/state/onggi/runs.v1"
_STATE_BYTES = 8192
_REASON_CHARACTERS = 500


@dataclass
class State:
    started_at: float
    conversation: str | None = None
    status: str = "running"
    reason: str | None = None
    turns: int = 0
    tokens: int = 0
    exit_code: int | None = None
    finished_at: float | None = None


class Folder:
    def __init__(self, path: Path) -> None:
        self.path, self.id = path, path.name
        self.log = Log(path)
        self.patch = path / "patch"  # The patch as of the end of the run.
        self.lacks = path / "lacks.json"  # The work that the patch does not hold.

    @classmethod
    def of(cls, id: str) -> "Folder":
        return cls(Path(in_home(_RUNS), id))

    def create(self, options: Options) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        draft = Folder(Path(tempfile.mkdtemp(prefix=".new-", dir=self.path.parent)))
        try:
            for name in ("lock", "state.json"):
                (draft.path / name).touch()
            draft.log.create()
            draft.save_options(options)
            draft.save(State(time.time(), options.conversation))
            draft.path.rename(self.path)
        finally:
            shutil.rmtree(draft.path, ignore_errors=True)

    def options(self) -> Options:
        return Options(**json.loads((self.path / "request.json").read_bytes()))

    def save_options(self, options: Options) -> None:
        replace_privately(self.path / "request.json", json.dumps(asdict(options)))

    def state(self) -> State:
        with (self.path / "state.json").open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH)
            return State(**json.load(file))

    def save(self, state: State) -> None:
        with (self.path / "state.json").open("r+b") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            file.write(json.dumps(asdict(state)).encode().ljust(_STATE_BYTES))

    def end(self, state: State, status: str, reason: str | None) -> None:
        state.status, state.finished_at = status, time.time()
        state.reason = reason and shortened(reason, _REASON_CHARACTERS)
        with contextlib.suppress(OSError):  # The disk may be full.
            self.log.append(
                state.turns, {"type": "status", "status": status, "reason": state.reason}
            )
        self.save(state)

    @contextlib.contextmanager
    def locked(self) -> Iterator[int | None]:
        """Tries to take the lock. Yields its descriptor, or None if a runner holds it."""
        with (self.path / "lock").open("rb") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                descriptor = None
            else:
                descriptor = lock.fileno()
            yield descriptor
