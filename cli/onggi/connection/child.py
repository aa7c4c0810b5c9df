"""Runs a child process for a transfer.

It keeps the end of its stderr, and never leaves it running.
"""

import contextlib
import os
import subprocess
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO, Self

from onggi import cancellation

_KEPT_BYTES = 2000  # The sandbox controls how much ssh and rsync print, so this is bounded.


class Child:
    def __init__(
        self,
        argv: Sequence[str],
        env: Mapping[str, str],
        *,
        cwd: Path | None = None,
        stdin: IO[bytes] | int = subprocess.PIPE,
        timeout: float | None = None,
    ) -> None:
        """With `timeout`, the process is terminated after that many seconds."""
        pipe = subprocess.PIPE
        self.process = subprocess.Popen(
            argv, env=env, cwd=cwd, stdin=stdin, stdout=pipe, stderr=pipe
        )
        cancellation.adopt(self.process)
        assert self.process.stdout
        self.stdout = self.process.stdout
        self._stderr = b""
        self._listener = threading.Thread(target=self._listen, daemon=True)
        self._listener.start()
        self.timed_out = False
        self._timer = threading.Timer(timeout or 0, self._time_out)
        if timeout:
            self._timer.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._timer.cancel()
        self.process.terminate()
        # A helper cleans up when it is cut off. If its input ended first, it would start early, and
        # the interrupt that follows would break the clean-up off.
        self.process.wait()
        if self.process.stdin:
            with contextlib.suppress(BrokenPipeError):
                self.process.stdin.close()

    def stderr_tail(self) -> str:
        self._listener.join(timeout=2)
        return os.fsdecode(self._stderr).strip()

    def _time_out(self) -> None:
        self.timed_out = True
        self.process.terminate()

    def _listen(self) -> None:
        assert self.process.stderr
        with self.process.stderr as stream:
            while block := os.read(stream.fileno(), 2**16):
                self._stderr = (self._stderr + block)[-_KEPT_BYTES:]
