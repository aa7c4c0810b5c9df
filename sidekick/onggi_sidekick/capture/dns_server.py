"""Serves DNS to the sandbox, over UDP and TCP.

dnspython takes 5 MB and its resolver more, so each is imported when a query first needs it.
"""

import asyncio
import contextlib
import functools
import socket
import time
from typing import TYPE_CHECKING

from onggi_sidekick.capture.egress_log import EgressLog
from onggi_sidekick.net.relay import receive_exactly
from onggi_sidekick.policy.stored import StoredPolicy
from onggi_sidekick.policy.synthetic_addresses import SyntheticAddresses

if TYPE_CHECKING:
    from onggi_sidekick.capture.dns_answers import RecordQuery
    from onggi_sidekick.outbound.records import Records

_IDLE_SECONDS = 10
_MAX_QUERY_BYTES = 4096


class DnsServer:
    def __init__(
        self, policy: StoredPolicy, names: SyntheticAddresses, egress_log: EgressLog
    ) -> None:
        self._policy, self._names, self._log = policy, names, egress_log
        self._fetching: set[asyncio.Task[None]] = set()

    def answer_datagram(self, sock: socket.socket) -> None:
        with contextlib.suppress(OSError):
            query, sender = sock.recvfrom(_MAX_QUERY_BYTES)
            if isinstance(answer := self._answer(query), bytes):
                sock.sendto(answer, sender)
            elif answer:
                task = asyncio.create_task(self._answer_later(answer, sock, sender))
                self._fetching.add(task)
                task.add_done_callback(self._fetching.discard)

    async def answer_stream(self, client: socket.socket) -> None:
        while True:
            # I/O that is ready does not yield, and would starve other tasks.
            await asyncio.sleep(0)
            async with asyncio.timeout(_IDLE_SECONDS):
                size = int.from_bytes(await receive_exactly(client, 2))
                if size > _MAX_QUERY_BYTES:
                    return
                if not (answer := self._answer(await receive_exactly(client, size))):
                    return
            reply = answer if isinstance(answer, bytes) else await self._fetch(answer, tcp=True)
            async with asyncio.timeout(_IDLE_SECONDS):
                framed = len(reply).to_bytes(2) + reply
                await asyncio.get_running_loop().sock_sendall(client, framed)

    def _answer(self, query: bytes) -> "bytes | RecordQuery | None":
        from onggi_sidekick.capture.dns_answers import answer_query

        return answer_query(query, self._names)

    async def _answer_later(
        self, query: "RecordQuery", sock: socket.socket, sender: tuple[object, ...]
    ) -> None:
        with contextlib.suppress(OSError):
            sock.sendto(await self._fetch(query, tcp=False), sender)

    async def _fetch(self, query: "RecordQuery", *, tcp: bool) -> bytes:
        policy = self._policy.current and self._policy.current.at(time.time())
        return query.reply(*await self._records.find(policy, query.name, query.kind), tcp=tcp)

    @functools.cached_property
    def _records(self) -> "Records":
        from onggi_sidekick.outbound.records import Records

        return Records(self._log.record)
