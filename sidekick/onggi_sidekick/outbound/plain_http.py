"""Sends plain HTTP through a company proxy that refuses to tunnel it.

Most proxies allow CONNECT only to port 443. The caller gets one end of a socket pair, which behaves
like a direct connection to the host.
"""

import asyncio
import re
import socket
from collections.abc import Callable

from onggi_sidekick.policy.company_proxy import CompanyProxy
from onggi_sidekick.policy.decision import Reason
from onggi_sidekick.policy.hosts import Address

_PATIENCE_SECONDS = 2
_METHOD = re.compile(rb"[A-Z]+( /|\Z| \Z)")


class PlainHttp:
    def __init__(self, client: socket.socket, record: Callable[[Reason], object]) -> None:
        """Create this in the task that serves `client`. `record` logs a late refusal."""
        self._client = client
        self._record = record
        self._owner = asyncio.current_task()

    async def client_speaks_http(self) -> bool:
        """Whether the client's first bytes look like an HTTP request. They are left unread."""
        loop, readable = asyncio.get_running_loop(), asyncio.Event()
        loop.add_reader(self._client, readable.set)
        try:
            async with asyncio.timeout(_PATIENCE_SECONDS):
                await readable.wait()
            return bool(_METHOD.match(self._client.recv(32, socket.MSG_PEEK)))
        except OSError:
            return False
        finally:
            loop.remove_reader(self._client)

    def carry(
        self, company_proxy: CompanyProxy, proxy: socket.socket, host: str | Address, port: int
    ) -> socket.socket:
        from onggi_sidekick.outbound.plain_request import PlainRequest

        ours, theirs = socket.socketpair()
        ours.setblocking(False)
        theirs.setblocking(False)
        request = PlainRequest(company_proxy, ours, proxy, host, port)
        task = asyncio.create_task(request.forward(self._record))
        task.add_done_callback(lambda _: ours.close())
        task.add_done_callback(lambda _: proxy.close())
        if self._owner:
            self._owner.add_done_callback(lambda _: task.cancel())
        return theirs
