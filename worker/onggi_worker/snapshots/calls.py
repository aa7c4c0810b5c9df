"""The calls `pack_home` and `unpack_home`, which relay between a channel and a child process.

Only one runs at a time, because a pack briefly widens file modes, which another must not record.
Everything that a pack sends is also checked by the unpacker's reader, since the controller may
delete the volume once the pack succeeds.
"""

import asyncio
import contextlib
import functools
import hashlib
import json
import os
import socket
from asyncio.subprocess import DEVNULL, PIPE, Process
from collections.abc import AsyncIterator

from onggi_common.channel.calls import Channel, Handler
from onggi_common.channel.framing import Message
from onggi_worker import keeper_link
from onggi_worker.snapshots import widened
from onggi_worker.system import children

_running = functools.partial(children.running, "onggi_worker.snapshots")


def snapshot_handlers(link: socket.socket) -> dict[str, Handler]:
    widened.put_back(os.environb[b"HOME"])  # The sandbox may have been killed during a pack.
    turn = asyncio.Lock()

    async def pack_home(_arguments: Message, channel: Channel) -> Message:
        await channel.reply({})
        digest = hashlib.sha256()
        async with (
            turn,
            _packing(link) as process,
            _running("check", PIPE, DEVNULL) as checker,
        ):
            assert process.stdout
            assert checker.stdin
            while chunk := await process.stdout.read(children.CHUNK_BYTES):
                digest.update(chunk)
                await children.feed(checker.stdin, chunk)
                async with asyncio.timeout(children.SILENCE_SECONDS):
                    await channel.send(chunk)
            await channel.send(b"")
            checker.stdin.close()
            await children.succeeded(process, "packing the home failed: ")
            await children.succeeded(checker, "checking the copy of the home failed: ")
        return {"sha256": digest.hexdigest()}

    async def unpack_home(_arguments: Message, channel: Channel) -> Message:
        await channel.reply({})
        async with turn, _running("unpack", PIPE, PIPE) as process:
            assert process.stdout
            assert process.stdin
            await children.feed_stream(process.stdin, channel)
            process.stdin.close()
            await children.succeeded(process, "unpacking the home failed: ")
            return dict(json.loads(await process.stdout.read()))

    return {"pack_home": pack_home, "unpack_home": unpack_home}


@contextlib.asynccontextmanager
async def _packing(link: socket.socket) -> AsyncIterator[Process]:
    """Runs the packer. Only it holds the pipe, so when it exits the keeper resumes all programs."""
    async with contextlib.AsyncExitStack() as running:
        keepers, packers = os.pipe()
        try:
            keeper_link.send(link, {"type": "resume"}, [keepers])
            process = await running.enter_async_context(_running("pack", DEVNULL, PIPE, packers))
        finally:
            os.close(keepers)
            os.close(packers)
        yield process
