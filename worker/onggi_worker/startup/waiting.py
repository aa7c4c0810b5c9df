"""Waits in a tab until some parts are over, and shows there what they do and why one failed."""

import contextlib
import os
import select
import termios
import time
from typing import BinaryIO

from onggi_worker.startup import plan, progress
from onggi_worker.startup.console import log_of, say, show
from onggi_worker.startup.progress import Progress

_POLL_SECONDS, _POLL_SECONDS_AFTER_FAILURE = 0.05, 0.25
_SHOWN_LINES = 20
_ADVICE = (
    "Mend it from a shell in a new tab. Then the key in the top row, or `onggi wake`, retries.\n"
    "To go on without it, close the tab {tab}. To start this tab's program now, press Enter."
)


def wait_for_parts(parts: list[str]) -> None:
    """For a part's own tab, which only names what it waits for."""
    said = ""
    while not (now := progress.overall(parts)).is_over:
        words = now.message if now.state == "failed" else f"waiting for {progress.title(now.part)}"
        if words != said:
            say(f"{(said := words)}.")
        time.sleep(_pause(now))


def wait_in_view() -> None:
    """For a tab that the user works in. It shows the steps' output, and Enter ends its wait."""
    say("this starts once the workspace is set up. Enter starts it now.")
    said, logs = "", {step: _Log(step) for step in plan.STEPS}
    while True:
        now = progress.of_all()
        for log in logs.values():
            log.follow(begin=log.part == now.part)
        if now.is_over:
            break
        if now.message not in ("", said):
            said = now.message
            _tell(now, is_followed=now.part in logs and logs[now.part].is_open)
        if select.select([0], [], [], _pause(now))[0] and b"\n" in os.read(0, 4096):
            break
    # What was typed at the wait is not meant for the program.
    termios.tcflush(0, termios.TCIFLUSH)


def _pause(now: Progress) -> float:
    return _POLL_SECONDS_AFTER_FAILURE if now.state == "failed" else _POLL_SECONDS


def _tell(now: Progress, *, is_followed: bool) -> None:
    if now.state == "failed":
        lines = [] if is_followed else now.output.splitlines()[-_SHOWN_LINES:]
        lines += [f"\x1b[1;31monggi: {now.message}.\x1b[m"]
        lines += [_ADVICE.format(tab=plan.load().tabs[now.part])]
        show("".join(f"{each}\n" for each in lines).encode(errors="replace"))
    elif now.part not in plan.STEPS:  # A step's own output names each command.
        say(now.message)


class _Log:
    """Copies a step's log to this tab. A retry, or a log that grows long, starts a new file."""

    def __init__(self, part: str) -> None:
        self.part = part
        self._file: BinaryIO | None = None

    @property
    def is_open(self) -> bool:
        return self._file is not None

    def follow(self, *, begin: bool) -> None:
        with contextlib.suppress(OSError):
            if self._file:
                show(self._file.read())
                if os.path.samestat(log_of(self.part).stat(), os.fstat(self._file.fileno())):
                    return
                self._file.close()
                self._file, begin = None, True
            if begin:
                self._file = log_of(self.part).open("rb")
                show(self._file.read())
