"""The calls `pack_home` and `unpack_home`, which relay between a channel and a child process.

Only one runs at a time, because a pack briefly widens file modes, which another must not record.
Everything that a pack sends is also checked by the unpacker's reader, since the controller may
delete the volume once the pack succeeds.
"""

import asyncio
import contextlib
import hashlib
import os
import socket
import sys
from asyncio.subprocess import DEVNULL, PIPE, Process
from collections.abc import AsyncIterator

from onggi_common.channel.calls import CallError, Channel, Handler
from onggi_common.channel.framing import Message
from onggi_worker import keeper_link
from onggi_worker.snapshots import widened
from onggi_worker.system.spawn import offer_to_oom_killer

_CHUNK_BYTES = 2**20
# A controller that vanished without closing the channel must not hold the lock for ever.
_SILENCE_SECONDS = 300
_STOP_SECONDS = 5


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
            while chunk := await process.stdout.read(_CHUNK_BYTES):
                digest.update(chunk)
                await _feed(checker.stdin, chunk)
                async with asyncio.timeout(_SILENCE_SECONDS):
                    await channel.send(chunk)
            await channel.send(b"")
            checker.stdin.close()
            await _succeeded(process, "packing")
            await _succeeded(checker, "checking the copy of")
        return {"sha256": digest.hexdigest()}

    async def unpack_home(_arguments: Message, channel: Channel) -> Message:
        await channel.reply({})
        async with turn, _running("unpack", PIPE, DEVNULL) as process:
            assert process.stdin
            # Read to the end even after a failure, since the sender reads our reply only then.
            while (chunk := await asyncio.wait_for(channel.receive(), _SILENCE_SECONDS)) != b"":
                if not isinstance(chunk, bytes):
                    raise ConnectionResetError("the snapshot was cut short")
                await _feed(process.stdin, chunk)
            process.stdin.close()
            await _succeeded(process, "unpacking")
        return {}

    return {"pack_home": pack_home, "unpack_home": unpack_home}


async def _feed(stdin: asyncio.StreamWriter, chunk: bytes) -> None:
    """Writes to the process. If it has stopped reading, `_succeeded` reports why."""
    if not stdin.is_closing():
        with contextlib.suppress(ConnectionError):
            stdin.write(chunk)
            await stdin.drain()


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


@contextlib.asynccontextmanager
async def _running(verb: str, stdin: int, stdout: int, *passed: int) -> AsyncIterator[Process]:
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-I", "-m", "onggi_worker.snapshots", verb, *map(str, passed)),
        pass_fds=passed,
        stdin=stdin,
        stdout=stdout,
        stderr=PIPE,
        cwd="/",
        limit=_CHUNK_BYTES,
        start_new_session=True,
        preexec_fn=offer_to_oom_killer,
    )
    try:
        yield process
    finally:
        if process.returncode is None:
            await _stop(process)


async def _stop(process: Process) -> None:
    with contextlib.suppress(ProcessLookupError):
        process.terminate()
        try:
            await asyncio.wait_for(process.communicate(), _STOP_SECONDS)
        except TimeoutError:
            process.kill()
            await process.wait()


async def _succeeded(process: Process, doing: str) -> None:
    assert process.stderr
    words = (await process.stderr.read()).decode(errors="replace").strip().rpartition("\n")[2]
    if status := await process.wait():
        cause = words or f"its process ended with status {status}; the memory may have run out"
        raise CallError("failed", f"{doing} the home failed: {cause}")
