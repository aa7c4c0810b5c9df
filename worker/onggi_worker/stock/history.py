"""Stores a conversation that the stock client uploads, outside the project.

The conversation's first line names its directory on the laptop. We rewrite that, or the agent would
stop to ask where to continue. Every other byte is kept.
"""

import asyncio
import json
import os
from collections.abc import AsyncIterator
from pathlib import Path

from onggi_common.channel.calls import CallError, Channel
from onggi_common.channel.framing import Message
from onggi_common.home.files import flush
from onggi_worker.arguments import directory, session_name

MAX_HEADER_BYTES = 2**20


def newest(name: str) -> Path | None:
    return max(_folder().glob(f"{name}-{'?' * 8}.jsonl"), key=os.path.getmtime, default=None)


def _folder() -> Path:
    return Path.home() / ".local/state/onggi/history"


async def store_history(arguments: Message, channel: Channel) -> Message:
    name, cwd = session_name(arguments), directory(arguments)
    folder = _folder()
    # Session names can be reused, and the agent appends to its file, so each upload gets a new one.
    path = folder / f"{name}-{os.urandom(4).hex()}.jsonl"
    partial = path.with_suffix(".partial")
    await channel.reply({})
    chunks = _upload(channel)
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        try:
            with partial.open("xb") as file:
                file.write(await _rewritten_start(chunks, cwd))
                async for chunk in chunks:
                    file.write(chunk)
            await asyncio.to_thread(flush, partial)
            partial.rename(path)
            await asyncio.to_thread(flush, folder)
        finally:
            partial.unlink(missing_ok=True)
    except ConnectionError:
        raise
    except OSError as error:
        raise CallError("failed", f"cannot store the conversation: {error.strerror}") from error
    finally:
        # Drain the upload, since the sender reads our reply only once it has sent everything.
        async for _ in chunks:
            pass
    return {"path": str(path)}


async def _upload(channel: Channel) -> AsyncIterator[bytes]:
    while (chunk := await channel.receive()) != b"":
        if not isinstance(chunk, bytes):
            raise ConnectionResetError("the upload was cut short")
        yield chunk


async def _rewritten_start(chunks: AsyncIterator[bytes], cwd: str) -> bytes:
    start = bytearray()
    async for chunk in chunks:
        start += chunk
        if b"\n" in chunk or len(start) > MAX_HEADER_BYTES:
            break
    line = start.partition(b"\n")[0].removesuffix(b"\r")
    try:
        header = json.loads(line) if len(line) <= MAX_HEADER_BYTES else None
    except (ValueError, RecursionError):
        header = None
    if not isinstance(header, dict):
        raise CallError(
            "invalid", "the conversation's first line must be a JSON object of at most 1 MiB"
        )
    return json.dumps(header | {"cwd": cwd}, separators=(",", ":")).encode() + start[len(line) :]
