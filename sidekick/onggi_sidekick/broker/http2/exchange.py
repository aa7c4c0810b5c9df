"""Carries a relay's bytes, with a reader and a writer for each end.

Reading never waits for a write of data. If it did, two peers that each waited for the other's
WINDOW_UPDATE would wait for ever.
"""

import asyncio
import contextlib
import time

from onggi_sidekick.broker.http2.budget import Budget
from onggi_sidekick.broker.http2.endpoint import Endpoint
from onggi_sidekick.broker.http2.relay import Relay
from onggi_sidekick.broker.tls import TlsStream
from onggi_sidekick.net import model_calls
from onggi_sidekick.net.route import Route
from onggi_sidekick.policy.decision import Reason

_TURN_SECONDS = 0.005
_budget = Budget()


async def exchange(route: Route, client: TlsStream, host: TlsStream | tuple[Reason, str]) -> None:
    """Returns when the connection ends. `host` may be the reason why there is none."""
    relay = Relay(route, _budget, None if isinstance(host, TlsStream) else host)
    model_calls.follow_calls(relay.idle_seconds)
    pumps = _Pumps(relay)
    ending = [pumps.read(relay.client, client), pumps.write_to_client(client)]
    if isinstance(host, TlsStream):
        ending += [pumps.read_from_host(host), pumps.write_to_host(host)]
    tasks = [asyncio.create_task(each) for each in ending]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        done.pop().result()
    finally:
        for task in tasks:
            task.cancel()
        relay.close()
        await asyncio.gather(*tasks, return_exceptions=True)


class _Pumps:
    """The connection ends when any of these coroutines does. Only the client's two ever return."""

    def __init__(self, relay: Relay) -> None:
        self._relay = relay
        self._writable = {relay.client: asyncio.Event(), relay.host: asyncio.Event()}
        self._drained = asyncio.Event()

    async def read(self, source: Endpoint, stream: TlsStream) -> None:
        relay, rested_at = self._relay, time.monotonic()
        while data := await stream.read():
            source.receive(data)
            more = True
            while more:
                more = relay.step(source)
                while not relay.has_room_for(source):
                    self._wake_writers()
                    self._drained.clear()
                    await self._drained.wait()
                # I/O that is ready does not yield, so a flood would starve other connections.
                if time.monotonic() - rested_at > _TURN_SECONDS:
                    self._wake_writers()
                    await asyncio.sleep(0)
                    rested_at = time.monotonic()
            self._wake_writers()

    async def read_from_host(self, stream: TlsStream) -> None:
        with contextlib.suppress(OSError):
            await self.read(self._relay.host, stream)
        self._relay.host_left()
        self._wake_writers()
        await asyncio.Future()

    async def write_to_client(self, stream: TlsStream) -> None:
        while data := await self._next_output(self._relay.client):
            await stream.write(data)

    async def write_to_host(self, stream: TlsStream) -> None:
        # The host may have responded before it left, and the client should get that.
        with contextlib.suppress(OSError):
            while True:
                await stream.write(await self._next_output(self._relay.host))
        while True:
            await self._next_output(self._relay.host)

    async def _next_output(self, sink: Endpoint) -> bytes:
        """Waits for something to write. Returns b"" once the client has had everything."""
        while not (data := self._relay.output(sink)):
            if sink is self._relay.client and self._relay.is_over():
                break
            self._wake_writers()
            self._writable[sink].clear()
            seconds = self._relay.seconds_to_wait() if sink is self._relay.client else None
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    await self._writable[sink].wait()
        self._drained.set()
        self._wake_writers()
        return data

    def _wake_writers(self) -> None:
        relay = self._relay
        if relay.has_output(relay.host):
            self._writable[relay.host].set()
        if relay.has_output(relay.client) or relay.is_over():
            self._writable[relay.client].set()
