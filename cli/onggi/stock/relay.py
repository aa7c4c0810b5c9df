"""Carries one connection from the doorway's port to the controller's private socket."""

import asyncio
import contextlib
import json
from pathlib import Path

from onggi.connection import embedded
from onggi.connection.box.link import Link
from onggi.errors import OnggiError
from onggi.stock import session_marks
from onggi_common.channel.socket_paths import short_address

CHUNK_BYTES = 2**18


async def _pour(source: asyncio.StreamReader, target: asyncio.StreamWriter) -> None:
    with contextlib.suppress(OSError):
        while data := await source.read(CHUNK_BYTES):
            target.write(data)
            await target.drain()
    target.close()


async def _pour_marked(source: asyncio.StreamReader, target: asyncio.StreamWriter) -> None:
    try:
        target.write(session_marks.marked(await source.readuntil(session_marks.END_OF_HEAD)))
    except (OSError, asyncio.IncompleteReadError, asyncio.LimitOverrunError):
        target.close()
    else:
        await _pour(source, target)


def _far_socket(link: Link | None) -> Path:
    if not link:
        embedded.ensure_running(stay_down=True)
        return embedded.socket_path()
    if not link.record.exists():
        raise OnggiError(f"{link.address} was stopped or forgotten")
    link.ensure(stay_down=True)
    return link.socket


async def relay(
    link: Link | None, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> None:
    try:
        with short_address(await asyncio.to_thread(_far_socket, link)) as address:
            far_reader, far_writer = await asyncio.open_unix_connection(address)
    except (OnggiError, OSError) as error:
        await _explain(reader, writer, f"{error}. Run `onggi env` or `onggi console` again.")
    else:
        inward = _pour_marked if link else _pour
        await asyncio.gather(inward(reader, far_writer), _pour(far_reader, writer))


async def _explain(reader: asyncio.StreamReader, writer: asyncio.StreamWriter, why: str) -> None:
    body = json.dumps({"message": why, "fieldViolations": []})
    head = f"HTTP/1.1 503 Unavailable\r\nContent-Length: {len(body)}\r\nConnection: close"
    with contextlib.closing(writer), contextlib.suppress(OSError):
        async with asyncio.timeout(10):
            await reader.read(CHUNK_BYTES)
            writer.write(f"{head}\r\n\r\n{body}".encode())
            # Closing on an unread request would reset it before the client looks for the reply.
            while await reader.read(CHUNK_BYTES):
                pass
