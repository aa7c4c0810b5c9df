"""Waits in a tab until some parts are over, and shows there what they do and why one failed."""

import contextlib
import os
import select
import termios
import time
from collections.abc import Callable
from typing import BinaryIO

from onggi_worker.startup import plan
from onggi_worker.startup.console import log_of, show
from onggi_worker.startup.progress import Progress

_POLL_SECONDS, _POLL_SECONDS_AFTER_FAILURE = 0.05, 0.25
_SHOWN_LINES = 20
_ADVICE = (
    "This waits while you mend it, in a shell in another tab. Then `onggi wake` tries again, as "
    "does the key in the top row. Closing the tab {tab} goes on without it."
)


def wait_for(look: Callable[[], Progress], *, for_user: bool) -> None:
    """A tab that the user works in also gets the steps' output, and Enter ends its wait."""
    said, log = Progress(), _Log()
    while not (now := look()).is_over:
        if for_user:
            log.follow(now.part)
        if now.message and now.message != said.message:
            _tell(said := now, with_output=not log.has_shown, may_skip=for_user)
        seconds = _POLL_SECONDS_AFTER_FAILURE if now.state == "failed" else _POLL_SECONDS
        if not for_user:
            time.sleep(seconds)
        elif select.select([0], [], [], seconds)[0] and b"\n" in os.read(0, 4096):
            break
    log.follow("")
    # What was typed at the wait is not meant for the program.
    termios.tcflush(0, termios.TCIFLUSH)


def _tell(now: Progress, *, with_output: bool, may_skip: bool) -> None:
    if now.state == "failed":
        lines = now.output.splitlines()[-_SHOWN_LINES:] if with_output else []
        lines += [f"\x1b[1;31monggi: {now.message}.\x1b[m"]
        lines += [_ADVICE.format(tab=plan.load().tabs[now.part])]
        lines += ["Enter starts this tab's program now."] * may_skip
    elif with_output or not may_skip:
        lines = [f"\x1b[2monggi: {now.message}\x1b[m"]
    else:
        return  # The step's own output names each command.
    show("".join(f"{each}\n" for each in lines).encode(errors="replace"))


class _Log:
    """Copies a step's log to this tab. The step starts a new file when the log grows long."""

    def __init__(self) -> None:
        self._file: BinaryIO | None = None

    @property
    def has_shown(self) -> bool:
        return self._file is not None

    def follow(self, part: str) -> None:
        current = None
        with contextlib.suppress(OSError):
            current = log_of(part).stat()
        if self._file:
            show(self._file.read())
            if current and os.path.samestat(current, os.fstat(self._file.fileno())):
                return
            self._file.close()
            self._file = None
        with contextlib.suppress(OSError):
            self._file = log_of(part).open("rb")
            show(self._file.read())
