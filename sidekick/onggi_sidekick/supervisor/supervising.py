"""The supervisor of a local workspace. It runs exactly as long as the sandbox.

It stays in the host's network and holds the sidekick's listening sockets, so while the sidekick is
down no traffic passes and nothing else can take its ports. It is the first process of a PID
namespace, so when it exits, the kernel ends all remaining processes.
"""

import contextlib
import json
import os
import select
import signal
import socket
import sys
import time
from collections.abc import Callable

from onggi_common.sandbox import SANDBOX_PYTHON
from onggi_sidekick.supervisor import children
from onggi_sidekick.supervisor.disk_guard import DiskGuard
from onggi_sidekick.supervisor.plan import SIDEKICK_MEMORY, STAGE, Plan, read_plan

LOG_BYTES = 256 * 1024
_GRACE_SECONDS = 3
# If the sidekick fails this often so early, it never worked, and we stop the workspace. After that
# we keep restarting it, to preserve the user's sessions.
_TRIAL_SECONDS, _TRIAL_FAILURES = 20, 3


def _log(text: bytes) -> None:
    """Add to the log, which is our standard error, and drop its older half when it is full."""
    with contextlib.suppress(OSError):  # A full disk must not end the workspace.
        if (size := os.fstat(2).st_size) + len(text) > LOG_BYTES:
            text = os.pread(2, LOG_BYTES // 2, max(size - LOG_BYTES // 2, 0)) + text
            os.ftruncate(2, 0)
        os.write(2, text)


class Supervisor:
    def __init__(self, plan: Plan, join_files: dict[str, str]) -> None:
        self._plan = plan
        self._join_files = join_files
        self._descriptors = plan["descriptors"]
        for descriptor in self._descriptors.values():
            os.set_inheritable(descriptor, False)
        self._signals = children.signal_pipe()
        self._output, self._children_output = os.pipe()
        os.set_blocking(self._output, False)
        self._sidekick = children.RestartingChild(self._start_sidekick)
        self._sidekick_failures = 0
        self._disk = DiskGuard(".", plan["disk_reserve_bytes"])  # It holds the home and the system.
        self._began = time.monotonic()
        self._bwrap: int | None = None
        self._keeper: int | None = None
        self._captures: list[int] = []

    def run(self) -> None:
        self._start_sandbox()
        while self._bwrap and self._sidekick_failures < _TRIAL_FAILURES:
            seconds = self._disk.check_if_due()
            if self._disk.tripped:
                self._stop_for_disk()
                return
            if self._keeper:
                seconds = min(seconds, self._sidekick.start_if_due() or seconds)
            if self._wait(seconds):
                self._stop()
                return

    def _start_sandbox(self) -> None:
        ours, theirs = socket.socketpair()
        info, bwrap_info = os.pipe()

        def become() -> None:
            # Import it in the child, to keep the supervisor small.
            from onggi_sidekick.supervisor.confinement import become_sandbox

            become_sandbox(self._plan, self._join_files, theirs, bwrap_info)

        keep = [self._descriptors["worker"], self._descriptors["ssh"], bwrap_info]
        self._bwrap = children.fork(become, keep=keep, output=self._children_output)
        theirs.close()
        os.close(bwrap_info)
        with ours, open(info, "rb") as reader:
            self._captures = socket.recv_fds(ours, 1, 16)[1]
            if report := reader.read():
                self._keeper = json.loads(report)["child-pid"]

    def _start_sidekick(self) -> int:
        keep = [self._descriptors["sidekick"], *self._captures]

        def become() -> None:
            os.chdir("/")
            os.umask(0o077)
            children.drop_root(self._plan["uid"])
            folders = [f"{STAGE}/sidekick", SIDEKICK_MEMORY]
            argv = [SANDBOX_PYTHON, "-m", "onggi_sidekick", *folders, *map(str, keep)]
            os.execve(SANDBOX_PYTHON, argv, {})

        return children.fork(become, keep=keep, output=self._children_output)

    def _wait(self, seconds: float, *, stopping: bool = False) -> bool:
        """Waits for events and handles them. Returns whether we were asked to stop."""
        poller = select.poll()
        for descriptor in (self._signals, self._output):
            poller.register(descriptor, select.POLLIN)
        if not stopping:
            poller.register(self._descriptors["stop"], select.POLLIN)
        ready = dict(poller.poll(seconds * 1000))
        signals = os.read(self._signals, 4096) if self._signals in ready else b""
        ended = list(children.reap())
        with contextlib.suppress(BlockingIOError):
            _log(os.read(self._output, 65536))
        for pid, code in ended:
            if pid == self._bwrap:
                self._bwrap = None
                _log(b"The sandbox ended with status %d.\n" % code)
            elif pid == self._sidekick.pid:
                self._sidekick.pid = None
                _log(b"The sidekick ended with status %d.\n" % code)
                if code > 0 and time.monotonic() - self._began < _TRIAL_SECONDS:
                    self._sidekick_failures += 1
        return self._descriptors["stop"] in ready or signal.SIGTERM in signals

    def _stop_for_disk(self) -> None:
        # The new name tells the controller why we stopped, and a rename needs no free space.
        with contextlib.suppress(OSError):
            os.rename("run.json", "filled.json")
        size, inodes = self._disk.free()

        def goes_on() -> bool:
            size_now, inodes_now = self._disk.free()
            return size_now < size * 7 / 8 or inodes_now < inodes * 7 / 8

        self._stop(cut_short=goes_on)

    def _stop(self, cut_short: Callable[[], bool] = lambda: False) -> None:
        for pid in filter(None, (self._keeper, self._sidekick.pid)):
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGTERM)
        deadline = time.monotonic() + _GRACE_SECONDS
        while (self._bwrap or self._sidekick.pid) and (left := deadline - time.monotonic()) > 0:
            if cut_short():
                return
            self._wait(min(left, 0.02), stopping=True)


if __name__ == "__main__":
    Supervisor(read_plan(), json.loads(sys.argv[1])).run()
