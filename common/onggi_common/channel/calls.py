"""Calls on a channel: one connection carries one request, its reply, then perhaps a stream.

Each request names the protocol's version, because a sandbox outlives an upgrade of the controller.
"""

import asyncio
import contextlib
import logging
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass

from onggi_common.channel.framing import FramingError, Message, encode, receive

VERSION = 1
# Without this limit, a frame full of empty objects would take the caller seconds and gigabytes to
# validate.
MAX_RESULT_VALUES = 100_000

log = logging.getLogger(__name__)


class CallError(Exception):
    """A refused call. `code` is `invalid`, `missing`, `exists`, `failed` or `unsupported`."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code


def _check_count(result: Message) -> None:
    values: list[object] = [result]
    for value in values:
        if isinstance(value, dict | list):
            values.extend(value.values() if isinstance(value, dict) else value)
            if len(values) > MAX_RESULT_VALUES:
                raise FramingError(f"bad frame: a reply of over {MAX_RESULT_VALUES} values")


@dataclass(frozen=True)
class Channel:
    reader: asyncio.StreamReader
    writer: asyncio.StreamWriter

    async def send(self, item: bytes | Message) -> None:
        if self.writer.is_closing():
            raise ConnectionResetError("the channel is closed")
        self.writer.write(encode(item))
        await self.writer.drain()

    async def receive(self) -> bytes | Message | None:
        await asyncio.sleep(0)  # Yield, or a flood of buffered frames would starve other tasks.
        return await receive(self.reader)

    async def call(self, operation: str, arguments: Message) -> Message:
        await self.send({"version": VERSION, "operation": operation, "arguments": arguments})
        return await self.result()

    async def result(self) -> Message:
        match await self.receive():
            case {"result": dict(result)}:
                _check_count(result)
                return result
            case {"error": str(code), "message": str(message)}:
                raise CallError(code, message)
            case None:
                raise ConnectionResetError("the channel closed before it answered")
        raise FramingError("bad frame: not a reply")

    async def reply(self, result: Message) -> None:
        await self.send({"result": result})

    def close(self) -> None:
        self.writer.close()


# A handler returns its result. A streaming handler calls `reply` itself, and returns None.
Handler = Callable[[Message, Channel], Awaitable[Message | None]]


async def answer(
    handlers: Mapping[str, Handler], reader: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> None:
    """Serve one connection; give this, with `handlers` bound, to `asyncio.start_server`."""
    channel = Channel(reader, writer)
    with contextlib.closing(channel), contextlib.suppress(ConnectionError):
        try:
            await _dispatch(handlers, channel)
        except CallError as error:
            await channel.send({"error": error.code, "message": str(error)})
        except ConnectionError:
            raise
        except Exception as error:
            log.exception("a call failed")
            await channel.send({"error": "failed", "message": str(error)})


async def _dispatch(handlers: Mapping[str, Handler], channel: Channel) -> None:
    match await channel.receive():
        case None:
            return
        case {"version": version, "operation": str(name), "arguments": dict(arguments)} if (
            version == VERSION and name in handlers
        ):
            if (result := await handlers[name](arguments, channel)) is not None:
                await channel.reply(result)
        case _:
            raise CallError(
                "unsupported",
                "this workspace was started by another version of Onggi; "
                "hibernate it and wake it to bring it up to date",
            )
