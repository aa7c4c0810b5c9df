"""Runs a run's programs, and ends every process that they started.

The runner adopts orphans, so even a daemon stays its descendant. If the runner itself is killed,
the worker finds the remaining processes by a variable in their environment.
"""

import contextlib
import os
import selectors
import signal
import subprocess
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import IO

from onggi_worker.system import proc
from onggi_worker.system.spawn import end_with_parent, offer_to_oom_killer, shell_status

MARK = "ONGGI_RUN"
_GRACE_SECONDS, _KILL_SECONDS, _TICK_SECONDS = 2, 3, 0.1
_PIPE_BYTES = 2**20  # The most that a pipe holds.


def execute(
    argv: list[str],
    cwd: Path,
    environment: dict[str, str],
    stdin: str,
    on_output: Callable[[str, bytes], None],
    must_stop: Callable[[], object],
) -> int:
    """Runs the program, and returns its status as a shell would, without awaiting its daemons."""
    pipe = subprocess.PIPE
    process = subprocess.Popen(
        argv,
        bufsize=0,
        cwd=cwd,
        env=environment,
        stdin=pipe,
        stdout=pipe,
        stderr=pipe,
        start_new_session=True,
        preexec_fn=_prepare,
    )
    assert process.stdout
    assert process.stderr
    threading.Thread(target=_feed, args=(process.stdin, stdin.encode()), daemon=True).start()
    with process.stdout, process.stderr, selectors.DefaultSelector() as selector:
        selector.register(process.stdout, selectors.EVENT_READ, "stdout")
        selector.register(process.stderr, selectors.EVENT_READ, "stderr")
        while process.poll() is None:
            if must_stop():
                end_descendants()
                process.wait()
            elif selector.get_map():
                _relay(selector, on_output, _TICK_SECONDS)
            else:
                with contextlib.suppress(subprocess.TimeoutExpired):
                    process.wait(_TICK_SECONDS)
            _reap_orphans(process.pid)
        _relay(selector, on_output, 0)
    return shell_status(process.returncode)


def _prepare() -> None:
    offer_to_oom_killer()
    end_with_parent(signal.SIGKILL)


def _feed(pipe: IO[bytes], content: bytes) -> None:
    """Writes the input and closes the pipe, since an agent reads until end of file."""
    with contextlib.suppress(BrokenPipeError), pipe:
        while content:
            content = content[pipe.write(content) :]


def _relay(
    selector: selectors.BaseSelector, on_output: Callable[[str, bytes], None], seconds: float
) -> None:
    for key, _ in selector.select(seconds):
        if chunk := os.read(key.fd, _PIPE_BYTES):
            on_output(key.data, chunk)
        else:
            selector.unregister(key.fileobj)


def _reap_orphans(spared: int) -> None:
    with contextlib.suppress(ChildProcessError):
        while ended := os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT):
            if ended.si_pid == spared:
                return
            os.waitpid(ended.si_pid, 0)


def end_descendants() -> None:
    """Sends SIGTERM, so that programs can save their work, and SIGKILL after a grace period."""
    proc.send(proc.descendants([os.getpid()]), signal.SIGTERM, signal.SIGCONT)
    began = time.monotonic()
    while left := proc.descendants([os.getpid()]):
        if (waited := time.monotonic() - began) > _GRACE_SECONDS + _KILL_SECONDS:
            return
        if waited > _GRACE_SECONDS:
            proc.send(left, signal.SIGKILL)
        time.sleep(0.02)


def kill_marked(id: str) -> None:
    marked = proc.having("environ", f"{MARK}={id}")
    proc.send([*marked, *proc.descendants(marked)], signal.SIGKILL)
