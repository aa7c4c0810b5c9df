"""Holds a loopback port for the embedded controller or a box's: `python -m onggi.stock.local_port`.

The stock client sends its key to whoever has the port, and a browser sends its sign-in. So a small
process of its own holds the port, even while the controller is dead or down, and relays to the
controller's private socket. It exits once the controller is down and no program that was given the
address still runs. Its files in the state directory are named `doorway*`.

On Linux it listens on all of 127.0.0.0/8, since ssh can tell workspaces apart only by their hosts.
"""

import asyncio
import contextlib
import fcntl
import json
import os
import socket
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

from onggi.connection import embedded
from onggi.connection.box.client import BoxClient
from onggi.errors import OnggiError
from onggi.stock.relay import CHUNK_BYTES, relay
from onggi.ui import reporter
from onggi.ui.stderr_reporter import StderrReporter
from onggi_common.home import paths
from onggi_common.home.files import holding, replace_privately

_CHECK_SECONDS = 2


@dataclass
class _Record:
    port: int
    sessions: list[int]  # These are the session ids of the shells that were given the address.

    @property
    def endpoint(self) -> str:
        return f"http://127.0.0.1:{self.port}"


def ensure_open(box: BoxClient | None = None) -> str:
    """Gives the port's address. If need be it starts the process, on its old port if it can."""
    state = box.folder if box else paths.state_directory()
    with _guard_lock(state), open(state / "doorway.lock", "a") as lifetime_lock:
        record = _read(state) or _Record(0, [])
        record.sessions = sorted({os.getsid(0)} | (set(record.sessions) & _sessions()))
        try:
            fcntl.flock(lifetime_lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            if not record.port:
                raise OnggiError("the last port is closing; try again in a moment") from None
        else:
            with _listen(record.port) as listener:
                record.port = listener.getsockname()[1]
                _spawn(listener.fileno(), lifetime_lock.fileno(), box)
        content = json.dumps({"format": 1, **asdict(record)})
        replace_privately(state / paths.LOCAL_PORT_RECORD, content)
    return record.endpoint


def _guard_lock(state: Path) -> contextlib.AbstractContextManager[None]:
    """This lock keeps the process from exiting just as its address is given out."""
    return holding(state / "doorway-guard.lock")


def _read(state: Path) -> _Record | None:
    with contextlib.suppress(FileNotFoundError, ValueError):
        match json.loads((state / paths.LOCAL_PORT_RECORD).read_bytes()):
            case {"format": 1, "port": int(port), "sessions": list(sessions)}:
                return _Record(port, sessions)
    return None


def _listen(port: int) -> socket.socket:
    listener = socket.socket()
    try:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        if sys.platform == "linux":
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"lo")
            listener.bind(("0.0.0.0", port))
        else:
            listener.bind(("127.0.0.1", port))
        listener.listen()
    except OSError as error:
        listener.close()
        if port:
            return _listen(0)
        raise OnggiError(
            f"cannot listen on the loopback device ({error.strerror}); that needs Linux 5.7"
        ) from None
    return listener


def _spawn(listener: int, lifetime_lock: int, box: BoxClient | None) -> None:
    environment = embedded.daemon_environment()
    if box and (agent := os.environ.get("SSH_AUTH_SOCK")):
        environment["SSH_AUTH_SOCK"] = agent  # The relay may have to log in to the box again.
    subprocess.Popen(
        [
            sys.executable,
            "-P",
            "-m",
            __name__,
            str(listener),
            *([str(box.address)] if box else []),
        ],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        pass_fds=(listener, lifetime_lock),
        env=environment,
        start_new_session=True,
    )


def _processes() -> Iterator[int]:
    names = os.listdir("/proc") if sys.platform == "linux" else []
    return (int(name) for name in names if name.isdecimal())


def _sessions() -> set[int]:
    found = set()
    for process in _processes():
        with contextlib.suppress(OSError):
            found.add(os.getsid(process))
    return found


def _is_address_in_use(record: _Record) -> bool:
    """Tells whether a shell that was given the address, or a program that inherited it, still runs.

    A shell's own exports do not show in /proc, so a shell is recognised by its session id.
    """
    if _sessions().intersection(record.sessions):
        return True
    export = f"KIMCHI_REMOTE_ENDPOINT={record.endpoint}\0".encode()
    for process in _processes():
        with contextlib.suppress(OSError):
            if export in Path(f"/proc/{process}/environ").read_bytes():
                return True
    return False


def _exit_if_unused(state: Path, server_record: Path) -> None:
    with contextlib.suppress(FileNotFoundError), _guard_lock(state):
        record = _read(state)
        if record and (server_record.exists() or _is_address_in_use(record)):
            return
        os._exit(0)  # It exits while it holds the guard lock.
    os._exit(0)


async def _serve(listener: socket.socket, box: BoxClient | None) -> None:
    state = box.folder if box else paths.state_directory()
    server_record = box.record if box else state / paths.CONTROLLER_RECORD
    async with await asyncio.start_server(partial(relay, box), sock=listener, limit=CHUNK_BYTES):
        while True:
            await asyncio.sleep(_CHECK_SECONDS)
            await asyncio.to_thread(_exit_if_unused, state, server_record)


if __name__ == "__main__":
    reporter.set_default(StderrReporter())
    _state = paths.state_directory()
    if "ONGGI_HOME" in os.environ:
        # The path may be relative to the directory that we leave.
        os.environ["ONGGI_HOME"] = str(_state)
    os.chdir("/")
    _box = BoxClient(sys.argv[2]) if sys.argv[2:] else None
    asyncio.run(_serve(socket.socket(fileno=int(sys.argv[1])), _box))
