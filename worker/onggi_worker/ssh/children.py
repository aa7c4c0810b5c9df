"""Starts an SSH session's shell, on pipes or on a terminal.

Each child leads a session of its own. We avoid the event loop's subprocess transports, which kill
the child on close, because what a user leaves running must outlive this server.
"""

import asyncio
import contextlib
import fcntl
import os
import re
import signal
import struct
import subprocess
import termios
import threading

from onggi_worker.git import authors
from onggi_worker.ssh.descriptors import Descriptor
from onggi_worker.system.environment import plain_environment, user_environment
from onggi_worker.system.spawn import shell_status

# The child raises its own OOM score, so that the score applies before it forks. When memory runs
# out, the kernel then kills the user's program and not the SSH server.
_RAISE_OOM_SCORE = (
    "{ read score </proc/self/oom_score_adj;"
    " echo $((score < 500 ? score + 500 : 1000)) >/proc/self/oom_score_adj; } 2>/dev/null"
)
# Matches the sandbox's ends of teleport and sync, which must not get a project's variables or
# tools.
_TRANSFER = re.compile(r"exec -- /opt/onggi/bin/python |(.* && )?rsync --server ", re.DOTALL)
_IUTF8 = 0o40000  # With this, backspace erases a character and not a byte.
_GRACE_SECONDS = 2


class Child:
    """`$SHELL -c command`, or a login shell. With a `term`, it runs on a terminal."""

    def __init__(
        self, command: str | None, term: str | None, size: tuple[int, ...], guest: str
    ) -> None:
        self.on_terminal = term is not None
        self._is_transfer = bool(_TRANSFER.match(command or ""))
        environment = plain_environment() if self._is_transfer else user_environment()
        environment |= authors.variables(guest)
        shell = [environment["SHELL"], *(["-l"] if command is None else ["-c", command])]
        script = f'{_RAISE_OOM_SCORE}; exec "$@"'
        with contextlib.ExitStack() as theirs, contextlib.ExitStack() as ours:

            def pair(our_end: int, their_end: int) -> tuple[Descriptor, int]:
                descriptor = Descriptor(our_end)
                ours.callback(descriptor.close)
                theirs.callback(os.close, their_end)
                return descriptor, their_end

            if term is None:
                # Use pipes. On a socket, bash would read ~/.bashrc, which might print something.
                self.input, stdin = pair(*reversed(os.pipe()))
                (output, stdout), (errors, stderr) = pair(*os.pipe()), pair(*os.pipe())
                self.outputs = [output, errors]
            else:
                self.input, stdin = pair(*os.openpty())
                stdout = stderr = stdin
                self.outputs = [self.input]
                self.resize(*size[:2])
                modes = termios.tcgetattr(stdin)
                modes[0] |= _IUTF8
                termios.tcsetattr(stdin, termios.TCSANOW, modes)
                environment["TERM"] = term
                # Opening the terminal by name makes it the session's controlling terminal.
                script += f" <>{os.ttyname(stdin)}"
            self._process = subprocess.Popen(
                ["/bin/sh", "-c", script, "sh", *shell],
                stdin=stdin,
                stdout=stdout,
                stderr=stderr,
                cwd=environment["HOME"],
                env=environment,
                start_new_session=True,
            )
            self.ended = asyncio.Event()
            loop = asyncio.get_running_loop()
            threading.Thread(target=self._reap, args=[loop], daemon=True).start()
            self.close = ours.pop_all().close

    @property
    def status(self) -> int:
        """The exit status, which is 128+n after signal n.

        We do not send the protocol's `exit-signal`, because OpenSSH reports that as a bare 255.
        """
        return shell_status(self._process.returncode)

    def resize(self, cols: int, rows: int) -> None:
        if self.on_terminal:
            size = struct.pack("HHHH", min(rows, 0xFFFF), min(cols, 0xFFFF), 0, 0)
            fcntl.ioctl(self.input.number, termios.TIOCSWINSZ, size)

    def send_signal(self, number: int) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self._process.pid, number)

    async def interrupt(self) -> None:
        """Sends SIGINT, SIGHUP and, if needed, SIGKILL. A job run by `nohup ... &` survives."""
        await self._signal_and_wait(signal.SIGINT)
        if self._is_transfer:
            # Python misses a signal that comes in the middle of a long read, until that read ends.
            # A transfer can tell cut input from whole input, so it is safe to end the read.
            self.input.close()
        await self._signal_and_wait(signal.SIGHUP)
        if not self.ended.is_set():
            self.send_signal(signal.SIGKILL)

    async def _signal_and_wait(self, number: int) -> None:
        self.send_signal(number)
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self.ended.wait(), _GRACE_SECONDS)

    def _reap(self, loop: asyncio.AbstractEventLoop) -> None:
        self._process.wait()
        loop.call_soon_threadsafe(self.ended.set)
