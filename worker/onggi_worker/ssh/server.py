"""Accepts SSH connections, and exits once there have been none for a while.

The gateway has already checked the token, and is the only way to reach the socket, so we require no
authentication. Nothing is written to disk, not even the host key, so that a full volume cannot lock
its owner out.
"""

import asyncio
import contextlib
import functools
import socket
from collections.abc import Awaitable, Callable

import asyncssh
from asyncssh.misc import MaybeAwait
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from onggi_worker.activity import marks
from onggi_worker.ssh.host_key import given_seed
from onggi_worker.ssh.port_forward import forward
from onggi_worker.ssh.sessions import run_session


class _Server(asyncssh.SSHServer):
    def begin_auth(self, username: str) -> bool:
        return False

    def connection_requested(
        self, dest_host: str, dest_port: int, orig_host: str, orig_port: int
    ) -> Awaitable[asyncssh.SSHTCPSession[bytes]]:
        return forward(dest_host, dest_port)

    def server_requested(self, listen_host: str, listen_port: int) -> Callable[[str, int], bool]:
        return _accept_forwarded


def _accept_forwarded(_host: str, _port: int) -> bool:
    marks.SSH.note()
    return True


class _Files(asyncssh.SFTPServer):
    def map_path(self, path: bytes) -> bytes:
        marks.SSH.note()
        return super().map_path(path)

    def read(self, file_obj: object, offset: int, size: int) -> MaybeAwait[bytes]:
        marks.SSH.note()
        return super().read(file_obj, offset, size)

    def write(self, file_obj: object, offset: int, data: bytes) -> MaybeAwait[int]:
        marks.SSH.note()
        return super().write(file_obj, offset, data)

    def exit(self) -> None:
        # Without a status, scp reports a finished copy as failed.
        self.channel.exit(0)


@functools.lru_cache(maxsize=1)
def _options(seed: bytes | None) -> asyncssh.SSHServerConnectionOptions:
    key = Ed25519PrivateKey.from_private_bytes(seed) if seed else Ed25519PrivateKey.generate()
    encoded = key.private_bytes(Encoding.PEM, PrivateFormat.OpenSSH, NoEncryption())
    return asyncssh.SSHServerConnectionOptions(
        server_factory=_Server,
        server_host_keys=[asyncssh.import_private_key(encoded)],
        session_factory=run_session,
        sftp_factory=_Files,
        # The client's order decides, and OpenSSH prefers chacha20, which is far slower here.
        encryption_algs=["aes128-gcm@openssh.com", "aes256-gcm@openssh.com", "aes128-ctr"],
        compression_algs=["none"],
        # This is sshd's window. With a larger one, ssh wastes time growing and clearing its buffer.
        window=2 << 20,
        max_pktsize=128 << 10,
        encoding=None,
        line_editor=False,
        agent_forwarding=False,
        x11_forwarding=False,
        gss_host=None,
        tcp_keepalive=False,
    )


async def _serve_connection(peer: socket.socket) -> None:
    with contextlib.suppress(OSError, asyncssh.Error):
        connection = await asyncssh.run_server(peer, config=None, options=_options(given_seed()))
        await connection.wait_closed()


async def serve(listener: socket.socket, idle_seconds: float) -> None:
    loop = asyncio.get_running_loop()
    connections: set[asyncio.Task[None]] = set()
    changed = asyncio.Event()

    def forget(task: asyncio.Task[None]) -> None:
        connections.remove(task)
        changed.set()

    def accept() -> None:
        with contextlib.suppress(BlockingIOError):
            task = loop.create_task(_serve_connection(listener.accept()[0]))
            connections.add(task)
            task.add_done_callback(forget)

    listener.setblocking(False)
    loop.add_reader(listener, accept)
    while True:
        changed.clear()
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(idle_seconds):
                await changed.wait()
        if not connections and not changed.is_set():
            break
    # Later connections wait in the socket's backlog, until the keeper starts the next server.
    loop.remove_reader(listener)
