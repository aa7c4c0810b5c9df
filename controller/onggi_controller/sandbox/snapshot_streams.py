"""Moves snapshots between sandboxes, clients and the storage, a chunk at a time.

Every failure is a `RefusedError`. Only `StorageError` and `UnansweredError` are worth retrying.
"""

import contextlib
import hashlib
import time
from collections.abc import AsyncGenerator, AsyncIterable, AsyncIterator
from typing import Any

from onggi_common.channel.calls import CallError, Channel
from onggi_common.channel.framing import FramingError, Message
from onggi_controller.errors import WorkspaceFaultError
from onggi_controller.runtimes.interface import Runtime
from onggi_controller.sandbox.calls import talking_to
from onggi_controller.storage.manifest import Checker, DamagedSnapshotError, Manifest, Sealer
from onggi_controller.storage.snapshots import Storage

# A sandbox may be silent while it clears a home, syncs its disk or waits for another pack.
_SILENCE_SECONDS = 600.0
_PACKING_HOURS = 12


async def store(
    runtime: Runtime, sandbox_id: str, storage: Storage, key: str, metadata: dict[str, Any]
) -> Manifest:
    """Pack a running sandbox's home. The key appears only if all of it was read."""
    sealer = Sealer(metadata)

    # The call is made inside the write, so that the key counts as being written all along.
    async def sealed() -> AsyncGenerator[bytes, None]:
        async with _calling(runtime, sandbox_id, "pack_home") as channel:
            yield sealer.head
            async for chunk in _packed(channel):
                sealer.add(chunk)
                yield chunk
        yield sealer.seal()

    async with contextlib.aclosing(sealed()) as chunks:
        await storage.write(key, chunks)
    return sealer.manifest()


async def receive(storage: Storage, key: str, chunks: AsyncIterable[bytes]) -> Manifest:
    """Stores a snapshot that some server exported. Its metadata is untrusted."""
    checker = Checker()

    async def checked() -> AsyncIterator[bytes]:
        async for chunk in chunks:
            checker.add(chunk)
            yield chunk
        checker.finish()

    await storage.write(key, checked())
    return checker.finish()


async def verify(storage: Storage, key: str, sha256: str | None = None) -> Manifest:
    """Read all of it back. With `sha256`, it must also be the snapshot that was recorded."""
    checker = Checker()
    async with contextlib.aclosing(storage.read(key)) as chunks:
        async for chunk in chunks:
            checker.add(chunk)
    return _finished(checker, sha256)


async def peek(storage: Storage, key: str) -> dict[str, Any]:
    """Returns the metadata. It reads only the start, and so verifies nothing."""
    checker = Checker()
    async with contextlib.aclosing(storage.read(key)) as chunks:
        async for chunk in chunks:
            checker.add(chunk)
            if checker.metadata is not None:
                return checker.metadata
    return checker.finish().metadata


async def restore(
    runtime: Runtime, sandbox_id: str, storage: Storage, key: str, sha256: str | None = None
) -> tuple[Manifest, Message]:
    """Verify, and then REPLACE the home of a new sandbox. After a failure or a crash, repeat it.

    The worker's reply says whether a system came with the home.
    """
    manifest, checker = await verify(storage, key, sha256), Checker()
    async with (
        _calling(runtime, sandbox_id, "unpack_home") as channel,
        contextlib.aclosing(storage.read(key)) as chunks,
    ):
        async for chunk in chunks:
            if part := checker.add(chunk):
                async with talking_to("worker", _SILENCE_SECONDS):
                    await channel.send(part)
        _finished(checker, manifest.sha256)
        async with talking_to("worker", _SILENCE_SECONDS):
            await channel.send(b"")
            return manifest, await channel.result()


def _finished(checker: Checker, sha256: str | None) -> Manifest:
    manifest = checker.finish()
    if sha256 and manifest.sha256 != sha256:
        raise DamagedSnapshotError("the stored snapshot has been replaced by another one")
    return manifest


@contextlib.asynccontextmanager
async def _calling(runtime: Runtime, sandbox_id: str, operation: str) -> AsyncIterator[Channel]:
    async with talking_to("worker"):
        channel = await runtime.dial(sandbox_id, "worker")
    with contextlib.closing(channel):
        async with talking_to("worker"):
            await channel.call(operation, {})
        yield channel


async def _packed(channel: Channel) -> AsyncIterator[bytes]:
    digest, deadline = hashlib.sha256(), time.monotonic() + _PACKING_HOURS * 3600
    while chunk := await _next_chunk(channel):
        if time.monotonic() > deadline:
            raise WorkspaceFaultError(f"packing the workspace took over {_PACKING_HOURS} hours")
        digest.update(chunk)
        yield chunk
    async with talking_to("worker", _SILENCE_SECONDS):
        result = await channel.result()
    if result.get("sha256") != digest.hexdigest():
        raise WorkspaceFaultError("the workspace's files were damaged on their way; try again")


async def _next_chunk(channel: Channel) -> bytes:
    async with talking_to("worker", _SILENCE_SECONDS):
        match await channel.receive():
            case bytes(chunk):
                return chunk
            case {"error": str(code), "message": str(message)}:
                raise CallError(code, message)
            case None:
                raise ConnectionResetError("it stopped while packing")
        raise FramingError("bad frame: not part of a snapshot")
