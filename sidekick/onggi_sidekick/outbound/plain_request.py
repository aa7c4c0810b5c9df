"""Forwards one HTTP request to a company proxy, and its response back.

Both are parsed and encoded again, and then the connection ends. If we passed raw bytes on, they
could hold a second request, to any host.
"""

import asyncio
import contextlib
import html
import socket
from collections.abc import Callable
from urllib.parse import unquote

import h11

from onggi_sidekick.net.explanations import reply_to
from onggi_sidekick.policy.company_proxy import CompanyProxy
from onggi_sidekick.policy.decision import Reason
from onggi_sidekick.policy.hosts import Address, host_and_port

_MAX_ERROR_BYTES = 2**18
_CLOSE = (b"Connection", b"close")
_NOT_PASSED = (b"host", b"connection", b"keep-alive", b"upgrade")
_WITHHELD = b"Onggi withheld this error page, as it may quote the proxy's password.\n"


class _Side:
    def __init__(self, sock: socket.socket, http: h11.Connection) -> None:
        self.sock = sock
        self._http = http

    async def receive(self) -> h11.Event:
        while not isinstance(event := self._http.next_event(), h11.Event):
            self._http.receive_data(await asyncio.get_running_loop().sock_recv(self.sock, 65536))
        return event

    async def send(self, event: h11.Event) -> None:
        await asyncio.get_running_loop().sock_sendall(self.sock, self._http.send(event) or b"")

    async def copy_body_to(self, other: "_Side") -> None:
        while isinstance(event := await self.receive(), h11.Data):
            await other.send(event)
        await other.send(h11.EndOfMessage())


class PlainRequest:
    def __init__(
        self,
        company_proxy: CompanyProxy,
        client: socket.socket,
        proxy: socket.socket,
        host: str | Address,
        port: int,
    ) -> None:
        self._token = company_proxy.token
        self._client = _Side(client, h11.Connection(h11.SERVER))
        self._proxy = _Side(proxy, h11.Connection(h11.CLIENT))
        self._host, self._port = host, port

    async def forward(self, record: Callable[[Reason], object]) -> None:
        with contextlib.suppress(OSError, h11.ProtocolError):
            request = await self._client.receive()
            if not isinstance(request, h11.Request):
                return
            # A proxy may answer TRACE itself, by echoing the request with the password in it.
            if request.method.upper() in (b"TRACE", b"CONNECT") or request.target[:1] != b"/":
                await self._refuse(Reason.PROXY_REFUSED, record)
                return
            await self._proxy.send(self._addressed(request))
            upload = asyncio.create_task(self._upload())
            try:
                await self._respond(request.method, record)
            finally:
                upload.cancel()
                await asyncio.wait([upload])

    def _addressed(self, request: h11.Request) -> h11.Request:
        authority = host_and_port(self._host, self._port).removesuffix(":80").encode()
        headers = [(b"Host", authority), *_passed(request), _CLOSE]
        if self._token:
            headers.append((b"Proxy-Authorization", b"Basic " + self._token))
        target = b"http://" + authority + request.target
        return h11.Request(method=request.method, target=target, headers=headers)

    async def _upload(self) -> None:
        with contextlib.suppress(OSError):
            try:
                await self._client.copy_body_to(self._proxy)
            except h11.ProtocolError:
                self._proxy.sock.shutdown(socket.SHUT_RDWR)

    async def _respond(self, method: bytes, record: Callable[[Reason], object]) -> None:
        while isinstance(response := await self._proxy.receive(), h11.InformationalResponse):
            await self._client.send(response)
        if not isinstance(response, h11.Response):
            return
        status, headers, names = response.status_code, _passed(response), dict(response.headers)
        if status == 407:
            await self._refuse(Reason.PROXY_LOGIN, record)
            return
        if status == 403 and (b"via" not in names or b"x-squid-error" in names):
            # This is the proxy's own error page, which gives its reason.
            record(Reason.PROXY_REFUSED)
        page = None
        if status >= 400 and self._token and method != b"HEAD":
            page = await self._error_page()
            if page is None or b"content-encoding" in names or self._quotes_login(page):
                page, headers = _WITHHELD, [(b"Content-Type", b"text/plain")]
        await self._client.send(
            h11.Response(status_code=status, reason=response.reason, headers=[*headers, _CLOSE])
        )
        if page is None:
            await self._proxy.copy_body_to(self._client)
        else:
            await self._client.send(h11.Data(page))
            await self._client.send(h11.EndOfMessage())

    async def _error_page(self) -> bytes | None:
        page = bytearray()
        while isinstance(event := await self._proxy.receive(), h11.Data):
            page += event.data
            if len(page) > _MAX_ERROR_BYTES:
                return None
        return bytes(page)

    def _quotes_login(self, page: bytes) -> bool:
        """A proxy's error page may list the request's headers, escaped for HTML or for a link."""
        return self._token.decode().rstrip("=") in unquote(html.unescape(page.decode("latin-1")))

    async def _refuse(self, reason: Reason, record: Callable[[Reason], object]) -> None:
        record(reason)
        reply = reply_to(b"GET / HTTP/1.1", self._host, self._port, reason) or b""
        await asyncio.get_running_loop().sock_sendall(self._client.sock, reply)


def _passed(message: h11.Request | h11.Response) -> list[tuple[bytes, bytes]]:
    # If we sent both Content-Length and Transfer-Encoding, the next hop might obey the wrong one.
    chunked = b"transfer-encoding" in dict(message.headers)
    dropped = (*_NOT_PASSED, b"content-length") if chunked else _NOT_PASSED
    return [
        (name, value)
        for name, value in message.headers.raw_items()
        if name.lower() not in dropped and not name.lower().startswith(b"proxy-")
    ]
