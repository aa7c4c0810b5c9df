"""Carries one connection from the local port to the controller's private socket.

For a box, the relay also ties each console session to itself. Whoever takes the port later would
receive all that an open browser tab sends. So the relay adds a secret header of its own, which no
browser sees and which ends with this process, and the controller makes it part of the session's
key. Such a connection carries only one request, so only its head has to be parsed.
"""

import asyncio
import contextlib
import json
import secrets
from pathlib import Path

from onggi.connection import embedded
from onggi.connection.box.client import BoxClient
from onggi.errors import OnggiError
from onggi_common.channel.socket_paths import short_address

CHUNK_BYTES = 2**18
_SECRET_HEADER = f"X-Onggi-Relay: {secrets.token_urlsafe(32)}".encode()
_END_OF_HEAD = b"\r\n\r\n"


async def _copy(source: asyncio.StreamReader, target: asyncio.StreamWriter) -> None:
    with contextlib.suppress(OSError):
        while data := await source.read(CHUNK_BYTES):
            target.write(data)
            await target.drain()
    target.close()


async def _copy_with_secret(source: asyncio.StreamReader, target: asyncio.StreamWriter) -> None:
    try:
        target.write(_with_secret(await source.readuntil(_END_OF_HEAD)))
    except (OSError, asyncio.IncompleteReadError, asyncio.LimitOverrunError):
        target.close()
    else:
        await _copy(source, target)


def _with_secret(head: bytes) -> bytes:
    start, *fields = head.removesuffix(_END_OF_HEAD).split(b"\r\n")
    names = [field.partition(b":")[0].lower() for field in fields]
    if b"authorization" in names:  # This is not the console, so it may keep its connection.
        return head
    kept = [field for name, field in zip(names, fields, strict=True) if name != b"connection"]
    ending = b"Connection: Upgrade" if b"upgrade" in names else b"Connection: close"
    return b"\r\n".join([start, _SECRET_HEADER, ending, *kept]) + _END_OF_HEAD


def _controller_socket(box: BoxClient | None) -> Path:
    if not box:
        embedded.ensure_running(stay_down=True)
        return embedded.socket_path()
    if not box.record.exists():
        raise OnggiError(f"{box.address} was stopped or forgotten")
    box.ensure(stay_down=True)
    return box.socket


async def relay(
    box: BoxClient | None, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> None:
    try:
        with short_address(await asyncio.to_thread(_controller_socket, box)) as address:
            controller_reader, controller_writer = await asyncio.open_unix_connection(address)
    except (OnggiError, OSError) as error:
        await _answer_unavailable(
            reader, writer, f"{error}. Run `onggi env` or `onggi console` again."
        )
    else:
        inward = _copy_with_secret if box else _copy
        await asyncio.gather(inward(reader, controller_writer), _copy(controller_reader, writer))


async def _answer_unavailable(
    reader: asyncio.StreamReader, writer: asyncio.StreamWriter, why: str
) -> None:
    body = json.dumps({"message": why, "fieldViolations": []})
    head = f"HTTP/1.1 503 Unavailable\r\nContent-Length: {len(body)}\r\nConnection: close"
    with contextlib.closing(writer), contextlib.suppress(OSError):
        async with asyncio.timeout(10):
            await reader.read(CHUNK_BYTES)
            writer.write(f"{head}\r\n\r\n{body}".encode())
            # Closing on an unread request would reset it before the client looks for the reply.
            while await reader.read(CHUNK_BYTES):
                pass
