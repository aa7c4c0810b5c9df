"""Runs one of our modules as the worker's child, for work that would hold up the event loop."""

import asyncio
import contextlib
import sys
from asyncio.subprocess import PIPE, Process
from collections.abc import AsyncIterator

from onggi_common.channel.calls import CallError, Channel
from onggi_worker.system.spawn import offer_to_oom_killer

CHUNK_BYTES = 2**20
# A controller that vanished without closing the channel must not hold a lock for ever.
SILENCE_SECONDS = 300
_STOP_SECONDS = 5


@contextlib.asynccontextmanager
async def running(
    module: str, verb: str, stdin: int, stdout: int, *passed: int
) -> AsyncIterator[Process]:
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-I", "-m", module, verb, *map(str, passed)),
        pass_fds=passed,
        stdin=stdin,
        stdout=stdout,
        stderr=PIPE,
        cwd="/",
        limit=CHUNK_BYTES,
        start_new_session=True,
        preexec_fn=offer_to_oom_killer,
    )
    try:
        yield process
    finally:
        if process.returncode is None:
            await _stop(process)


async def feed(stdin: asyncio.StreamWriter, chunk: bytes) -> None:
    """Writes to the process. If it has stopped reading, `succeeded` reports why."""
    if not stdin.is_closing():
        with contextlib.suppress(ConnectionError):
            stdin.write(chunk)
            await stdin.drain()


async def feed_stream(stdin: asyncio.StreamWriter, channel: Channel) -> None:
    """Reads to the end even after a failure, since the sender reads our reply only then."""
    while (chunk := await asyncio.wait_for(channel.receive(), SILENCE_SECONDS)) != b"":
        if not isinstance(chunk, bytes):
            raise ConnectionResetError("the stream was cut short")
        await feed(stdin, chunk)


async def succeeded(process: Process, preamble: str) -> None:
    assert process.stderr
    words = (await process.stderr.read()).decode(errors="replace").strip().rpartition("\n")[2]
    if status := await process.wait():
        cause = words or f"its process ended with status {status}; the memory may have run out"
        raise CallError("failed", preamble + cause)


async def _stop(process: Process) -> None:
    with contextlib.suppress(ProcessLookupError):
        process.terminate()
        try:
            await asyncio.wait_for(process.communicate(), _STOP_SECONDS)
        except TimeoutError:
            process.kill()
            await process.wait()
