"""Frames on a channel: a kind byte, a 32-bit length, then raw bytes or one JSON object."""

import asyncio
import json
import struct
from typing import Any

Message = dict[str, Any]

MAX_FRAME_BYTES = 4 * 2**20
_HEADER = struct.Struct("!BI")
_DATA, _MESSAGE = 0, 1


class FramingError(ConnectionError):
    """The peer sent something that is not a frame, so the connection cannot be used any more."""


def encode(item: bytes | Message) -> bytes:
    if isinstance(item, dict):
        payload = json.dumps(item, separators=(",", ":")).encode()
        return _HEADER.pack(_MESSAGE, len(payload)) + payload
    return _HEADER.pack(_DATA, len(item)) + item


async def receive(reader: asyncio.StreamReader) -> bytes | Message | None:
    """Read one frame, or None once the peer has closed."""
    try:
        kind, length = _HEADER.unpack(await reader.readexactly(_HEADER.size))
        if kind not in (_DATA, _MESSAGE) or length > MAX_FRAME_BYTES:
            raise FramingError(f"bad frame: kind {kind}, {length} bytes")
        payload = await reader.readexactly(length)
    except asyncio.IncompleteReadError:
        return None
    if kind == _DATA:
        return payload
    try:
        message = json.loads(payload)
    except (ValueError, RecursionError) as error:
        raise FramingError("bad frame: not JSON") from error
    if not isinstance(message, dict):
        raise FramingError("bad frame: not a JSON object")
    return message
