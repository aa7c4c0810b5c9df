"""The SDK for asyncio: the same calls with the same signatures, each run in a thread."""

import threading
from collections.abc import Callable
from typing import Any, Self

from onggi.sdk.client import Client
from onggi.sdk.connection import log_progress
from onggi.sdk.files import Files
from onggi.sdk.processes import Chunk, Process
from onggi.sdk.runs import Runs
from onggi.sdk.sandboxes import Sandbox
from onggi.sdk.snapshots import Snapshots
from onggi.sdk.threads import awaitable, call, finish, iterable, opening


class AsyncProcess:
    def __init__(self, process: Process) -> None:
        self._blocking: Callable[[], Process] = lambda: process

    @property
    def exit_code(self) -> int | None:
        return self._blocking().exit_code

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Chunk:
        if chunk := await call(lambda: next(self._blocking(), None)):
            return chunk
        raise StopAsyncIteration

    def kill(self) -> None:
        self._blocking().kill()

    write = awaitable(Process.write)
    close_stdin = awaitable(Process.close_stdin)
    wait = awaitable(Process.wait)
    close = awaitable(Process.close)


class AsyncFiles:
    def __init__(self, files: Files) -> None:
        self._blocking = lambda: files

    read = awaitable(Files.read)
    read_text = awaitable(Files.read_text)
    stream = iterable(Files.stream)
    write = awaitable(Files.write)
    list = awaitable(Files.list)
    upload = awaitable(Files.upload)
    download = awaitable(Files.download)


def _asynchronous(sandbox: Sandbox) -> "AsyncSandbox":
    return AsyncSandbox(sandbox)


class AsyncSandbox:
    def __init__(self, sandbox: Sandbox) -> None:
        self.id, self.name, self.cwd = sandbox.id, sandbox.name, sandbox.cwd
        self.created, self.held_back = sandbox.created, sandbox.held_back
        self.files = AsyncFiles(sandbox.files)
        self._blocking: Callable[[], Sandbox] = lambda: sandbox

    def __repr__(self) -> str:
        return f"Async{self._blocking()!r}"

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: Any) -> None:
        await finish(lambda: self._blocking().__exit__(*exception))

    def keep(self) -> None:
        self._blocking().keep()

    info = awaitable(Sandbox.info)
    exec = awaitable(Sandbox.exec)
    spawn = opening(Sandbox.spawn, AsyncProcess)
    run = awaitable(Sandbox.run, lambda sandbox, run: sandbox._connection.api.runs.cancel(run.id))
    pull = awaitable(Sandbox.pull)
    allow_egress = awaitable(Sandbox.allow_egress)
    hibernate = awaitable(Sandbox.hibernate)
    wake = awaitable(Sandbox.wake)
    snapshot = awaitable(Sandbox.snapshot)
    fork = opening(Sandbox.fork, _asynchronous)
    shares = awaitable(Sandbox.shares)
    share = awaitable(Sandbox.share)
    unshare = awaitable(Sandbox.unshare)
    transfer = awaitable(Sandbox.transfer)
    delete = awaitable(Sandbox.delete)


class AsyncSnapshots:
    def __init__(self, snapshots: Callable[[], Snapshots]) -> None:
        self._blocking = snapshots

    list = awaitable(Snapshots.list)
    get = awaitable(Snapshots.get)
    delete = awaitable(Snapshots.delete)
    export = awaitable(Snapshots.export)
    import_file = awaitable(Snapshots.import_file)


class AsyncRuns:
    def __init__(self, runs: Callable[[], Runs]) -> None:
        self._blocking = runs

    start = awaitable(Runs.start, Runs.cancel)
    get = awaitable(Runs.get)
    list = awaitable(Runs.list)
    log = iterable(Runs.log)
    follow = iterable(Runs.follow)
    wait = awaitable(Runs.wait)
    patch = awaitable(Runs.patch)
    stream_patch = iterable(Runs.stream_patch)
    cancel = awaitable(Runs.cancel)
    delete = awaitable(Runs.delete)
    resume = awaitable(Runs.resume, Runs.cancel)
    usage = awaitable(Runs.usage)


class AsyncClient:
    """Cancelling a call ends its work. Callbacks run in that call's thread, not on the loop."""

    def __init__(
        self,
        endpoint: str | None = None,
        api_key: str | None = None,
        *,
        on_progress: Callable[[str], None] = log_progress,
    ) -> None:
        self._connect: Callable[[], Client] = lambda: Client(
            endpoint, api_key, on_progress=on_progress
        )
        self._client: Client | None = None
        self._connecting = threading.Lock()
        self.runs = AsyncRuns(lambda: self._blocking().runs)
        self.snapshots = AsyncSnapshots(lambda: self._blocking().snapshots)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    async def close(self) -> None:
        if self._client:
            await finish(self._client.close)

    workspaces = awaitable(Client.workspaces)
    open = opening(Client.open, AsyncSandbox)
    trash = awaitable(Client.trash)
    restore = opening(Client.restore, AsyncSandbox)
    purge = awaitable(Client.purge)
    create = opening(Client.create, AsyncSandbox)
    fork = opening(Client.fork, AsyncSandbox)
    teleport = opening(Client.teleport, AsyncSandbox)

    def _blocking(self) -> Client:
        # It is made on first use, off the loop, since it reads files and loads certificates.
        with self._connecting:
            self._client = self._client or self._connect()
            return self._client
