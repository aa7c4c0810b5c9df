"""Records brief activity, such as a keystroke, as the modification time of an empty file.

Any of our processes can touch such a file. The files are in memory, so a full volume does not
affect them.
"""

import contextlib
import math
import time
from pathlib import Path

_GRAIN_SECONDS = 0.1


class Mark:
    def __init__(self, name: str, words: str) -> None:
        self.words = words
        self._path = Path("/dev/shm", f".onggi-{name}")
        self._noted = -math.inf

    def note(self) -> None:
        if (now := time.monotonic()) - self._noted > _GRAIN_SECONDS:
            self._noted = now
            with contextlib.suppress(OSError):
                self._path.touch(0o600)

    def read(self) -> int | None:
        """Returns a value that changes after each `note`."""
        try:
            return self._path.lstat().st_mtime_ns
        except OSError:
            return None


TYPING = Mark("typing", "typing")
TURN = Mark("turn", "an agent's turn")
SSH = Mark("ssh", "traffic over SSH")
