"""Runs a part's commands, shows their output in its tab, and keeps the last of it.

The commands write to a terminal of ours, so they use colours and flush each line as they would in
the tab itself.
"""

import contextlib
import fcntl
import os
import re
import select
import signal
import termios
import time
import tty
from pathlib import Path

from onggi_worker.startup import plan
from onggi_worker.system.spawn import RESETTABLE, shell_status, terminal_environment

_KEPT_BYTES, _LOG_BYTES = 2**16, 2**20
# This many reads empty a terminal, yet end even if a background job keeps writing.
_LAST_READS = 64
_ESCAPES = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]*(?:\x07|\x1b\\)?|[ -/]*[0-~])")


def log_of(part: str) -> Path:
    return plan.in_memory() / f"{part}.log"


def plain(output: bytes) -> str:
    """The text without its colours, and with only the last state of each progress bar."""
    lines = _ESCAPES.sub("", output.decode(errors="replace")).split("\n")
    return "\n".join(each.rstrip("\r").rpartition("\r")[2] for each in lines)


def show(output: bytes) -> None:
    with contextlib.suppress(OSError):  # The tab may have been closed.
        while output:
            output = output[os.write(1, output) :]


def say(text: str) -> None:
    show(f"\x1b[2monggi: {text}\x1b[m\n".encode(errors="replace"))


class Console:
    def __init__(self, log: Path | None = None) -> None:
        """Other tabs can follow the output in `log`."""
        self._log, self._logged = log, 0
        self._last = bytearray()
        self._statuses: dict[int, int | None] = {}
        self._master, self.terminal = os.openpty()
        tty.setraw(self.terminal)
        self._follow_size()
        self._signalled, wake_up = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(wake_up, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.signal(signal.SIGWINCH, self._follow_size)

    def start(self, command: str, *, stdin: int = 0, output: int | None = None) -> int:
        """A command that does not read the tab gets a process group, out of reach of its keys."""
        output = self.terminal if output is None else output
        pid = os.posix_spawn(
            "/bin/bash",
            ["/bin/bash", "-e", "-o", "pipefail", "-c", "--", command],
            terminal_environment(),
            file_actions=[
                (os.POSIX_SPAWN_DUP2, source, target)
                for target, source in enumerate((stdin, output, output))
            ],
            setsigdef=RESETTABLE,
            setpgroup=0 if stdin else os.getpgrp(),
        )
        self._statuses[pid] = None
        return pid

    def status(self, pid: int) -> int | None:
        """None while the command runs. The status is given once, after all of its output."""
        if self._statuses[pid] is None:
            return None
        for _ in range(_LAST_READS):
            if not select.select([self._master], [], [], 0)[0]:
                break
            self.write(os.read(self._master, _KEPT_BYTES))
        return self._statuses.pop(pid)

    def relay(self, until: float | None = None) -> None:
        """Returns after some output, after a signal such as a child's end, or at that time."""
        seconds = None if until is None else max(until - time.monotonic(), 0)
        readable = select.select([self._master, self._signalled], [], [], seconds)[0]
        if self._master in readable:
            self.write(os.read(self._master, _KEPT_BYTES))
        if self._signalled in readable:
            os.read(self._signalled, _KEPT_BYTES)
            with contextlib.suppress(ChildProcessError):
                while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                    if ended[0] in self._statuses:
                        self._statuses[ended[0]] = shell_status(os.waitstatus_to_exitcode(ended[1]))

    def write(self, output: bytes) -> None:
        show(output)
        self._last += output
        del self._last[:-_KEPT_BYTES]
        if self._log:
            with contextlib.suppress(OSError):
                if self._logged > _LOG_BYTES:
                    self._logged = 0
                    self._log.unlink()
                with self._log.open("ab") as file:
                    self._logged += file.write(output)

    def last_output(self) -> str:
        return plain(bytes(self._last))

    def spare_leftovers(self) -> None:
        """Lets the programs that the commands left in the background outlive the tab.

        They need a reader for their output, and must not be in the foreground when we exit, since
        the kernel then hangs up on that group.
        """
        os.close(self.terminal)
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        if reader := os.fork():
            with contextlib.suppress(OSError):
                os.setpgid(reader, reader)
                os.tcsetpgrp(0, reader)
            return
        with contextlib.suppress(OSError):
            while os.read(self._master, _KEPT_BYTES):
                pass
        os._exit(0)

    def _follow_size(self, *_: object) -> None:
        with contextlib.suppress(OSError):
            size = fcntl.ioctl(0, termios.TIOCGWINSZ, bytes(8))
            fcntl.ioctl(self._master, termios.TIOCSWINSZ, size)
