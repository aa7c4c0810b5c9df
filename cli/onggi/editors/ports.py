"""Forwards loopback ports to a workspace.

This process listens on the ports, and starts ssh only when a connection needs it. So the ports
outlast a dropped ssh, and a hibernated workspace stays asleep until somebody connects.
"""

import asyncio
import contextlib
import errno
import functools
import os
import re
import socket
import struct
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from onggi.connection.access import Access
from onggi.connection.ssh import Ssh
from onggi.errors import ApiError, OnggiError, UnreachableError, UsageError
from onggi.ui.reporter import note, warn
from onggi_common.channel.socket_paths import short_address

_CHUNK_BYTES = 128 << 10
_FREE_PORT_TRIES = 5
# These SFTP requests change nothing and get one reply each. The first opens version 3, and the
# second closes a file that does not exist.
_SFTP_INIT = struct.pack("!IBI", 5, 1, 3)
_SFTP_PING = struct.pack("!IBII", 9, 4, 0, 0)

_Streams = tuple[asyncio.StreamReader, asyncio.StreamWriter]


@dataclass(frozen=True)
class Forward:
    local: int
    remote: int
    listeners: list[socket.socket]


def parse(text: str) -> tuple[int, int]:
    """Gives the local port, where 0 means any free one, and the workspace's port."""
    if found := re.fullmatch(r"(?:([0-9]{1,5}):)?([0-9]{1,5})", text):
        local, remote = int(found[1] or found[2]), int(found[2])
        if local < 2**16 and 0 < remote < 2**16:
            return local, remote
    raise UsageError(f"{text} is not PORT or LOCAL:REMOTE, such as 3000 or 8080:3000")


def listen(local: int, remote: int) -> Forward:
    for _ in range(1 if local else _FREE_PORT_TRIES):
        try:
            listeners = _on_loopback(local)
            return Forward(listeners[0].getsockname()[1], remote, listeners)
        except OSError as error:
            cause = os.strerror(error.errno or 0).lower()
    raise OnggiError(
        f"cannot listen on local port {local}: {cause}. "
        f"Name another as LOCAL:{remote}, or take a free one with 0:{remote}"
    )


def _on_loopback(port: int) -> list[socket.socket]:
    """Listens on IPv4 and IPv6, since `localhost` could otherwise lead to another program."""
    first = socket.create_server(("127.0.0.1", port))
    try:
        return [
            first,
            socket.create_server(("::1", first.getsockname()[1]), family=socket.AF_INET6),
        ]
    except OSError as error:
        if error.errno in (errno.EADDRNOTAVAIL, errno.EAFNOSUPPORT):
            return [first]
        first.close()
        raise


class _SshProcess:
    """A running ssh. It is pinged over SFTP, because a command would keep the workspace awake."""

    def __init__(self, process: subprocess.Popen[bytes]) -> None:
        self._process = process
        self._request = _SFTP_INIT
        self._replies = asyncio.StreamReader()
        self._lock = asyncio.Lock()

    async def listen(self) -> None:
        protocol = asyncio.StreamReaderProtocol(self._replies)
        await asyncio.get_running_loop().connect_read_pipe(lambda: protocol, self._process.stdout)

    async def open(self, path: Path) -> _Streams | None:
        """Gives None if ssh has lost its connection.

        It takes a ping to find that out: ssh accepts connections until it notices, and then drops
        them.
        """
        while True:
            streams = None
            with contextlib.suppress(OSError), short_address(path) as address:
                streams = await asyncio.open_unix_connection(address)
            # The ping shares its round trip with the opening of the channel.
            if not await self._answers():
                if streams:
                    streams[1].close()
                return None
            if streams:
                return streams
            await asyncio.sleep(0.02)

    async def _answers(self) -> bool:
        assert self._process.stdin
        request, self._request = self._request, _SFTP_PING
        try:
            self._process.stdin.write(request)
            # The lock is fair, so each caller reads the reply to its own request.
            async with self._lock:
                length = int.from_bytes(await self._replies.readexactly(4))
                await self._replies.readexactly(min(length, _CHUNK_BYTES))
        except (BrokenPipeError, asyncio.IncompleteReadError):
            return False
        return True

    def close(self) -> None:
        self._process.terminate()
        self._process.wait()


class _PortTunnel:
    """Runs one ssh for all the ports, which forwards a private Unix socket to each."""

    def __init__(self, access: Callable[[], Access], ports: Sequence[int], folder: Path) -> None:
        self._access, self._folder = access, folder
        self._sockets = {str(port): port for port in ports}
        self._ssh: _SshProcess | None = None
        self._lock = asyncio.Lock()

    async def open(self, port: int) -> _Streams:
        """Retries with a new ssh. That repeats no request, as the client's data is still unsent."""
        path, known = self._folder / str(port), self._ssh
        if known and (streams := await known.open(path)):
            return streams
        async with self._lock:
            if not self._ssh or self._ssh is known:
                self.close()
                self._ssh = _SshProcess(self._start(await asyncio.to_thread(self._access)))
                await self._ssh.listen()
        if streams := await self._ssh.open(path):
            return streams
        raise UnreachableError("the workspace did not answer; the next connection tries again")

    def _start(self, access: Access) -> subprocess.Popen[bytes]:
        with Ssh(access) as ssh:
            command, pipe = ssh.forwarding(self._sockets), subprocess.PIPE
            return subprocess.Popen(
                command, bufsize=0, env=ssh.env, cwd=self._folder, stdin=pipe, stdout=pipe
            )

    def close(self) -> None:
        if self._ssh:
            self._ssh.close()


def serve(access: Callable[[], Access], forwards: Sequence[Forward]) -> None:
    """Runs until it is interrupted, or the workspace is no longer ours to use."""
    with tempfile.TemporaryDirectory(prefix="onggi-") as folder:
        tunnel = _PortTunnel(access, [each.remote for each in forwards], Path(folder))
        with contextlib.closing(tunnel):
            asyncio.run(_serve(tunnel, forwards))


async def _serve(tunnel: _PortTunnel, forwards: Sequence[Forward]) -> None:
    refused: asyncio.Queue[ApiError] = asyncio.Queue()

    async def answer(port: int, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.closing(writer), contextlib.suppress(asyncio.CancelledError):
            try:
                await _relay(tunnel, port, reader, writer)
            except OnggiError as error:
                if isinstance(error, ApiError) and error.status in (401, 403, 404):
                    refused.put_nowait(error)
                else:
                    warn(str(error))

    for forward in forwards:
        for listener in forward.listeners:
            await asyncio.start_server(functools.partial(answer, forward.remote), sock=listener)
    raise await refused.get()


async def _relay(
    tunnel: _PortTunnel, port: int, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> None:
    from_port, to_port = await tunnel.open(port)
    with contextlib.closing(to_port):
        inward = asyncio.create_task(_copy(reader, to_port))
        answered = await _copy(from_port, writer)
        caller_left = reader.at_eof() or reader.exception()
        if not (answered or caller_left):
            note(f"Nothing answered on port {port} of the workspace. Is its server running?")
        await inward


async def _copy(source: asyncio.StreamReader, sink: asyncio.StreamWriter) -> bool:
    """Copies until the source ends, and tells whether it sent anything."""
    received = False
    try:
        while data := await source.read(_CHUNK_BYTES):
            received = True
            sink.write(data)
            await sink.drain()
        sink.write_eof()
    except OSError:
        sink.close()
    return received
