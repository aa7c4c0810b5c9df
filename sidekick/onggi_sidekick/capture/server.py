"""Serves the capture sockets: finds each connection's destination, and forwards or refuses it.

We read the sockets directly and never give them to the event loop's servers. libuv would set
SO_REUSEADDR on the UDP ones, and the workload could then share their port.
"""

import asyncio
import contextlib
import logging
import socket
import time
from collections import deque
from collections.abc import Callable
from ipaddress import IPv4Address, IPv6Address

from onggi_sidekick.capture.dns_server import DnsServer
from onggi_sidekick.capture.egress_log import EgressLog
from onggi_sidekick.capture.questions import Questions
from onggi_sidekick.capture.refusal import refuse
from onggi_sidekick.fence import DNS_PORT, PROBE_PORT, SIDEKICK_ADDRESS
from onggi_sidekick.net.model_calls import ModelCalls
from onggi_sidekick.net.poller import poller_of
from onggi_sidekick.net.relay import receive_exactly, reset_on_close
from onggi_sidekick.net.route import Route
from onggi_sidekick.outbound.forward import forward
from onggi_sidekick.outbound.plain_http import PlainHttp
from onggi_sidekick.outbound.upstream import reach
from onggi_sidekick.policy.decision import Reason
from onggi_sidekick.policy.hosts import Address, normal_address
from onggi_sidekick.policy.install_window import InstallWindow
from onggi_sidekick.policy.rules import Advice, Policy
from onggi_sidekick.policy.secrets import Credentials
from onggi_sidekick.policy.stored import StoredPolicy
from onggi_sidekick.policy.synthetic_addresses import SYNTHETIC, SyntheticAddresses

MAX_CONNECTIONS = 1024
# Over the limit, this many connections get an explanation; the rest are reset.
_MAX_EXPLAINED = 256
_IDLE_SECONDS = 10
_SO_ORIGINAL_DST = 80

log = logging.getLogger(__name__)


class Capture:
    def __init__(
        self, policy: StoredPolicy, names: SyntheticAddresses, egress_log: EgressLog
    ) -> None:
        self.nonces: deque[str] = deque(maxlen=64)
        self.questions = Questions(policy)
        self.model_calls = ModelCalls()
        self._policy = policy
        self._window = InstallWindow(policy)
        self._names = names
        self._log = egress_log
        self._dns = DnsServer(policy, names, egress_log)
        self._connections: set[asyncio.Task[None]] = set()
        # Create the poller while a descriptor is sure to be free.
        poller_of(asyncio.get_running_loop())

    def serve(self, sock: socket.socket) -> None:
        sock.setblocking(False)
        ready = self._accept if sock.type == socket.SOCK_STREAM else self._dns.answer_datagram
        asyncio.get_running_loop().add_reader(sock, ready, sock)

    def _accept(self, listener: socket.socket) -> None:
        try:
            client, _ = listener.accept()
        except (BlockingIOError, ConnectionError):
            return
        except OSError as error:
            # We are out of descriptors or memory. The listener stays readable, so we stop watching
            # it for a second to avoid a busy loop.
            log.warning("cannot accept a connection: %s", error)
            loop = asyncio.get_running_loop()
            loop.remove_reader(listener)
            loop.call_later(1, self.serve, listener)
            return
        client.setblocking(False)
        task = asyncio.create_task(self._handle(client, len(self._connections)))
        self._connections.add(task)
        task.add_done_callback(self._connections.discard)

    async def _handle(self, client: socket.socket, others: int) -> None:
        with client, contextlib.suppress(OSError, EOFError):
            address, port = _original_destination(client)
            host = (self._names.name_at(address) if address.version == 4 else None) or address
            if others >= MAX_CONNECTIONS:
                self._log.record(str(host), port, Reason.TOO_MANY_CONNECTIONS)
                if others < MAX_CONNECTIONS + _MAX_EXPLAINED:
                    await refuse(client, host, port, Reason.TOO_MANY_CONNECTIONS)
                else:
                    reset_on_close(client)
            elif port == DNS_PORT:
                await self._dns.answer_stream(client)
            elif port == PROBE_PORT and str(address) == SIDEKICK_ADDRESS:
                await self._take_nonce(client)
            elif address.is_loopback:
                # The client dialled the capture port itself. Forwarding this would reach the host's
                # loopback interface.
                reset_on_close(client)
            elif await self.questions.hold(host, port):
                self._log.record(str(host), port, Reason.DECLINED)
                await refuse(client, host, port, Reason.DECLINED, self._advice())
            else:
                policy = self._policy.current and self._policy.current.at(time.time())
                async with self._window.bounding(policy) as exempt:
                    await self._pass_on(policy, client, host, port, exempt)

    async def _pass_on(
        self,
        policy: Policy | None,
        client: socket.socket,
        host: str | Address,
        port: int,
        exempt: Callable[[], None],
    ) -> None:
        if policy is None:
            reason, upstream = Reason.NOT_CONFIGURED, None
        elif not isinstance(host, str) and host in SYNTHETIC:
            reason, upstream = Reason.UNKNOWN_ADDRESS, None
        else:
            try:
                plain = PlainHttp(client, lambda late: self._log.record(str(host), port, late))
                reason, upstream = await reach(policy, host, port, plain)
            except (OSError, RuntimeError) as error:  # We are out of descriptors or threads.
                log.warning("cannot check or dial %s: %s", host, error)
                reason, upstream = Reason.UNREACHABLE, None
        self._log.record(str(host), port, reason)
        if reason != Reason.INSTALL_WINDOW:
            exempt()
        if upstream is None:
            await refuse(client, host, port, reason, self._advice())
        else:
            with upstream:
                route = Route(host, port, self._credentials, self._log.record)
                with self.model_calls.watching(policy, route, client):
                    await forward(route, client, upstream)

    def _advice(self) -> Advice | None:
        return self._policy.current.advice if self._policy.current else None

    def _credentials(self) -> Credentials:
        return self._policy.current.credentials if self._policy.current else Credentials()

    async def _take_nonce(self, client: socket.socket) -> None:
        line = b""
        async with asyncio.timeout(_IDLE_SECONDS):
            while not line.endswith(b"\n") and len(line) < 256:
                line += await receive_exactly(client, 1)
        self.nonces.append(line.decode("latin-1").removesuffix("\n"))


def _original_destination(client: socket.socket) -> tuple[Address, int]:
    if client.family == socket.AF_INET:
        raw = client.getsockopt(socket.IPPROTO_IP, _SO_ORIGINAL_DST, 16)
        return IPv4Address(raw[4:8]), int.from_bytes(raw[2:4])
    raw = client.getsockopt(socket.IPPROTO_IPV6, _SO_ORIGINAL_DST, 28)
    return normal_address(IPv6Address(raw[8:24])), int.from_bytes(raw[2:4])
