"""A sandbox's first process: `python -m onggi_worker.keeper WORKER_FD SSH_FD`.

The keeper is the parent of every session and holds each one's terminal open, so the worker can
crash and restart without any program noticing. It parses no output and stays small, so that it has
few ways to fail.
"""

import contextlib
import ctypes
import math
import os
import select
import signal
import socket
import struct
import sys
import time
from typing import Any

from onggi_common.sandbox import SANDBOX_ENVIRONMENT
from onggi_worker import keeper_link
from onggi_worker.snapshots.resume import resume
from onggi_worker.system.oom_kills import OomKills
from onggi_worker.system.spawn import shell_status, start_module, start_on_terminal

_RESTART_SECONDS = 0.5
_HANG_UP_SECONDS = 1.5
_KILLED = 128 + signal.SIGKILL  # A shell whose command was killed also exits with this.
_SIGNALS = (signal.SIGCHLD, signal.SIGINT, signal.SIGTERM)
_SIGNAL_RECORD = struct.Struct("=I8xI112x")  # The signal and its sender, from a signalfd_siginfo.


class _Session:
    def __init__(self, facts: dict[str, Any], terminal: list[int], journal: int) -> None:
        self.facts = facts
        # The PTY's master and slave. While the slave is open, reading the master never fails.
        self.terminal = terminal
        self.journal = journal

    def release(self) -> None:
        while self.terminal:
            os.close(self.terminal.pop())


class _Child:
    """One of our own programs. If it fails quickly, its restart is delayed."""

    def __init__(self, module: str) -> None:
        self._module = module
        self._not_before = 0.0
        self.pid: int | None = None

    def delay(self) -> float:
        return math.inf if self.pid else max(0, self._not_before - time.monotonic())

    def start(self, *descriptors: int) -> None:
        self._not_before = time.monotonic() + _RESTART_SECONDS
        try:
            self.pid = start_module(self._module, *descriptors)
        except OSError as error:
            _log(f"cannot start {self._module}: {error}")


class Keeper:
    def __init__(self, worker_socket: int, ssh_socket: int) -> None:
        self._oom_kills = OomKills()
        self._worker_socket, self._ssh_socket = worker_socket, ssh_socket
        self._worker, self._ssh = _Child("onggi_worker"), _Child("onggi_worker.ssh")
        self._link: socket.socket | None = None
        self._sessions: dict[str, _Session] = {}
        self._paused: dict[int, bytearray] = {}  # The pids read from each `resume` pipe.
        self._signals = _signal_descriptor()

    def run(self) -> None:
        self._start_worker()
        self._ssh.start(self._ssh_socket)
        while True:
            readable = self._wait()
            self._oom_kills.sample()
            if self._link and self._link.fileno() in readable:
                self._serve_worker(self._link)
            for pipe in self._paused.keys() & readable:
                self._read_paused(pipe)
            if self._signals in readable:
                number, sender = _SIGNAL_RECORD.unpack(os.read(self._signals, _SIGNAL_RECORD.size))
                # A sender outside the sandbox has pid 0 here. We ignore senders inside, so that
                # `pkill python` does not end the sandbox.
                if number == signal.SIGTERM and sender == 0:
                    return
                self._reap()
            if self._ssh_socket in readable:
                self._ssh.start(self._ssh_socket)
            if not self._link and not self._worker.delay():
                self._start_worker()

    def _wait(self) -> list[int]:
        watched = [self._signals, *self._paused]
        if self._link:
            watched.append(self._link.fileno())
        if not (ssh_delay := self._ssh.delay()):
            watched.append(self._ssh_socket)
        timeout = min(ssh_delay or math.inf, math.inf if self._link else self._worker.delay())
        return select.select(watched, [], [], None if timeout == math.inf else timeout)[0]

    def _start_worker(self) -> None:
        self._link, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs:
            self._worker.start(self._worker_socket, theirs.fileno())
        for session in self._sessions.values():
            self._tell("session", session.facts, [session.journal, *session.terminal[:1]])
        self._tell("ready", {}, [])

    def _tell(self, kind: str, facts: dict[str, Any], descriptors: list[int]) -> None:
        if self._link:
            # If the worker has died, the next one is told everything when it starts.
            with contextlib.suppress(ConnectionError):
                keeper_link.send(self._link, {"type": kind, **facts}, descriptors)

    def _serve_worker(self, link: socket.socket) -> None:
        try:
            message, descriptors = keeper_link.receive(link)
        except ConnectionError:
            link.close()
            self._link = None
            return
        name = message.get("name", "")
        if message["type"] == "spawn":
            self._spawn(name, message, descriptors)
        elif message["type"] == "calls":
            _write_system_calls(message["pid"], descriptors[0])
        elif message["type"] == "resume":
            self._paused[descriptors[0]] = bytearray()
        elif message["type"] == "keep":
            self._sessions[name] = _Session(message["facts"], [], descriptors[0])
        elif session := self._sessions.get(name):
            session.release()
            if message["type"] == "forget":
                os.close(self._sessions.pop(name).journal)

    def _spawn(self, name: str, request: dict[str, Any], held: list[int]) -> None:
        master, slave, journal = held
        try:
            pid = start_on_terminal(slave, request["cwd"], request["command"], request["variables"])
        except OSError as error:
            for descriptor in held:
                os.close(descriptor)
            self._tell("refused", {"name": name, "reason": error.strerror}, [])
        else:
            facts = {"name": name, "agent": request["agent"], "pid": pid, "startedAt": time.time()}
            facts["command"] = request["command"]
            self._sessions[name] = _Session(facts, [master, slave], journal)
            self._tell("started", facts, [])

    def _read_paused(self, pipe: int) -> None:
        """Reads the pids that a snapshot has paused, and resumes them when its pipe closes.

        The keeper does this because the packer could be killed during the pause.
        """
        if more := os.read(pipe, 2**16):
            self._paused[pipe] += more
            return
        os.close(pipe)
        resume(reversed([pid for (pid,) in keeper_link.PID.iter_unpack(self._paused.pop(pipe))]))

    def _reap(self) -> bool:
        """Collect the children that have ended, and say whether any are left."""
        while True:
            try:
                pid, status = os.waitpid(-1, os.WNOHANG)
            except ChildProcessError:
                return False
            if not pid:
                return True
            self._note_end(pid, os.waitstatus_to_exitcode(status))

    def _note_end(self, pid: int, code: int) -> None:
        for child in (self._worker, self._ssh):
            if child.pid == pid:
                child.pid = None
        for session in self._sessions.values():
            if session.facts["pid"] == pid and "exitCode" not in session.facts:
                status = session.facts["exitCode"] = shell_status(code)
                session.facts["outOfMemory"] = status == _KILLED and self._oom_kills.claim(
                    session.facts["startedAt"]
                )
                session.facts["finishedAt"] = time.time()
                self._tell("ended", session.facts, [])

    def hang_up(self) -> None:
        """Gives programs a moment to save their work. The kernel kills the rest when we exit."""
        for number in (signal.SIGHUP, signal.SIGTERM, signal.SIGCONT):
            with contextlib.suppress(ProcessLookupError):
                os.kill(-1, number)
        deadline = time.monotonic() + _HANG_UP_SECONDS
        while self._reap() and (left := deadline - time.monotonic()) > 0:
            signal.sigtimedwait([signal.SIGCHLD], left)


def _write_system_calls(pid: int, pipe: int) -> None:
    """Writes each thread's system call to the pipe, without blocking.

    The reader treats a thread that is left out as unknown.
    """
    os.set_blocking(pipe, False)
    with open(pipe, "wb", 0) as answer, contextlib.suppress(OSError):
        for thread in os.listdir(f"/proc/{pid}/task"):
            with open(f"/proc/{pid}/task/{thread}/syscall", "rb", 0) as call:
                answer.write(b"%s %s" % (thread.encode(), call.read()))


def _signal_descriptor() -> int:
    """Returns a signalfd, which, unlike a Python handler, tells us who sent a signal."""
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_BLOCK, _SIGNALS)
    mask = (ctypes.c_uint64 * 16)(sum(1 << (number - 1) for number in _SIGNALS))
    descriptor: int = ctypes.CDLL(None, use_errno=True).signalfd(-1, mask, os.O_CLOEXEC)
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), "signalfd")
    return descriptor


def _log(text: str) -> None:
    with contextlib.suppress(OSError):  # The log's disk may be full.
        os.write(2, f"keeper: {text}\n".encode())


def keep(worker_socket: int, ssh_socket: int) -> None:
    if os.getpid() != 1:
        # Anywhere else, `hang_up` would signal every process of this user.
        sys.exit("The keeper must be the first process of a PID namespace.")
    if not os.access(shell := SANDBOX_ENVIRONMENT["SHELL"], os.X_OK):
        # After a few such starts, the controller starts the sandbox without its own system.
        sys.exit(f"Its system has no {shell}.")
    for descriptor in (worker_socket, ssh_socket):
        os.set_inheritable(descriptor, False)
    keeper = Keeper(worker_socket, ssh_socket)
    keeper.run()
    keeper.hang_up()


if __name__ == "__main__":
    keep(*map(int, sys.argv[1:]))
