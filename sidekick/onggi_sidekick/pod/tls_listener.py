"""Listens on the pod's one open port, with mutual TLS. ALPN names the service that is wanted.

Any pod can dial this port, so unfinished handshakes have a deadline and a limit of their own. At
the limit, the address with the most handshakes loses its oldest, so a flood cannot shut the
controller out.
"""

import asyncio
import contextlib
import logging
import socket
import ssl
from collections import Counter
from collections.abc import Awaitable, Callable, Mapping
from pathlib import Path

HANDSHAKE_SECONDS = 10
MAX_HANDSHAKES = 64
MAX_CHANNELS = 512
_CLOSING_SECONDS = 300  # A slow reader gets this long to read the end of a stream.
_QUEUED_BYTES = 2**16
_TCP_NOTSENT_LOWAT = 25  # Linux's number for it. conda's Python has no such constant.
_SOCKET_OPTIONS = (
    # Keep-alives stop a controller that vanished from staying a viewer of a session.
    (socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1),
    (socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, 25),
    (socket.IPPROTO_TCP, socket.TCP_KEEPINTVL, 5),
    # A keystroke's echo waits behind whatever is queued on its connection, so keep that small.
    (socket.IPPROTO_TCP, _TCP_NOTSENT_LOWAT, _QUEUED_BYTES),
    (socket.IPPROTO_TCP, socket.TCP_NODELAY, 1),
)

Service = Callable[[asyncio.StreamReader, asyncio.StreamWriter], Awaitable[None]]

log = logging.getLogger(__name__)


class TlsListener:
    def __init__(self, credentials: Path, services: Mapping[str, Service]) -> None:
        self._services = services
        self._tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self._tls.minimum_version = ssl.TLSVersion.TLSv1_3
        # OpenSSL also checks the certificate's purpose, so another sandbox's server certificate is
        # refused.
        self._tls.verify_mode = ssl.CERT_REQUIRED
        self._tls.num_tickets = 0
        self._tls.load_verify_locations(credentials / "ca.crt")
        self._tls.load_cert_chain(credentials / "tls.crt", credentials / "tls.key")
        self._tls.set_alpn_protocols(list(services))
        # Each task's peer address, oldest first.
        self._handshakes: dict[asyncio.Task[None], str] = {}
        self._channels: set[asyncio.Task[None]] = set()

    async def serve(self, listener: socket.socket) -> None:
        listener.setblocking(False)
        while True:
            try:
                client, (peer, *_) = await asyncio.get_running_loop().sock_accept(listener)
            except ConnectionError:
                continue
            except OSError as error:  # We are out of descriptors or memory.
                log.warning("cannot accept a channel: %s", error)
                await asyncio.sleep(1)
                continue
            if len(self._handshakes) >= MAX_HANDSHAKES:
                self._drop_a_handshake()
            self._handshakes[asyncio.create_task(self._handle(client))] = peer

    def _drop_a_handshake(self) -> None:
        counts = Counter(self._handshakes.values())
        oldest = max(self._handshakes, key=lambda each: counts[self._handshakes[each]])
        del self._handshakes[oldest]
        oldest.cancel()

    async def _handle(self, client: socket.socket) -> None:
        task = asyncio.current_task()
        assert task
        try:
            reader, writer = await self._handshake(client)
        except OSError:
            return
        finally:
            self._handshakes.pop(task, None)
        with contextlib.closing(writer), contextlib.suppress(OSError):
            secured = writer.get_extra_info("ssl_object")
            service = secured and self._services.get(secured.selected_alpn_protocol())
            if service and len(self._channels) < MAX_CHANNELS:
                self._channels.add(task)
                task.add_done_callback(self._channels.discard)
                writer.transport.set_write_buffer_limits(_QUEUED_BYTES)
                await service(reader, writer)

    async def _handshake(
        self, client: socket.socket
    ) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
        for option in _SOCKET_OPTIONS:
            client.setsockopt(*option)
        loop, reader = asyncio.get_running_loop(), asyncio.StreamReader()
        protocol = asyncio.StreamReaderProtocol(reader)
        transport, _ = await loop.connect_accepted_socket(
            lambda: protocol,
            client,
            ssl=self._tls,
            ssl_handshake_timeout=HANDSHAKE_SECONDS,
            ssl_shutdown_timeout=_CLOSING_SECONDS,
        )
        return reader, asyncio.StreamWriter(transport, protocol, reader, loop)
