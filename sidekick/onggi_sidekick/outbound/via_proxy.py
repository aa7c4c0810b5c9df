"""Connects to an allowed host when the operator has configured a company proxy.

We ask the proxy for an address that we have checked. We ask it for the name only if this server
cannot resolve the name, or if the proxy refuses bare addresses. In that case the proxy is
responsible for judging the address.
"""

import asyncio
import contextlib
import re
import socket
from ipaddress import ip_address

from onggi_common.system.proxies import goes_direct
from onggi_sidekick.net.dialer import dial, look_up
from onggi_sidekick.net.own_addresses import is_own
from onggi_sidekick.outbound.plain_http import PlainHttp
from onggi_sidekick.policy.company_proxy import CompanyProxy, is_local_name
from onggi_sidekick.policy.decision import Reason, object_to_address
from onggi_sidekick.policy.hosts import Address, forms, host_and_port, normal_address
from onggi_sidekick.policy.rules import Policy

_LOOK_UP_SECONDS = 3  # Behind a proxy, the DNS server may never answer for outside names.
_ANSWER_SECONDS = 15
_MAX_ADDRESSES = 3
_WEB_PORTS = (80, 443)
_MAX_HEAD_BYTES = 32768
_STATUS = re.compile(rb"HTTP/1\.[01] +([0-9]{3})\b")

# A connected socket, or the reason why there is none.
Outcome = Reason | socket.socket


async def reach_via_proxy(
    company_proxy: CompanyProxy,
    policy: Policy,
    host: str | Address,
    port: int,
    plain: PlainHttp | None,
) -> Outcome:
    named_direct = goes_direct(company_proxy.no_proxy, host, port)
    if not isinstance(host, str):
        addresses = [host]
    else:
        addresses = await (look_up(host) if named_direct else look_up(host, _LOOK_UP_SECONDS))
    proxies = await _addresses_of(company_proxy, policy)
    if port == company_proxy.server.port:
        # A sandbox that reached the proxy could ask it for anything.
        if host == company_proxy.server.host or any(_is_among(each, proxies) for each in addresses):
            return Reason.CLOSED
        if not proxies:
            return Reason.PROXY_UNREACHABLE

    objections = {each: object_to_address(policy, host, each, port, is_own) for each in addresses}
    checked = [address for address, objection in objections.items() if objection is None]
    objection = next(filter(None, objections.values()), None)
    if not checked and (objection or named_direct):
        return objection or Reason.UNRESOLVED
    direct = [
        each
        for each in checked
        if named_direct
        or goes_direct(company_proxy.no_proxy, each, port)
        # The proxy would dial its own loopback.
        or (each.is_loopback and not any(map(_is_here, proxies)))
    ]
    if direct:
        return await dial(direct, port) or Reason.UNREACHABLE

    if isinstance(host, str):
        objection = objection or _object_to_name(company_proxy, policy, host, port)
    if objection and not checked:
        return objection
    return await _ask(company_proxy, proxies, checked, None if objection else host, port, plain)


async def _ask(
    company_proxy: CompanyProxy,
    proxies: list[Address],
    checked: list[Address],
    host: str | Address | None,
    port: int,
    plain: PlainHttp | None,
) -> Outcome:
    """Asks the proxy for a checked address, and then for `host` by name, unless that is None."""
    outcome: Outcome = Reason.PROXY_REFUSED
    # Try IPv4 first. The resolver ordered these by our routes, which may not be the proxy's.
    for address in sorted(checked, key=lambda each: each.version)[:_MAX_ADDRESSES]:
        outcome = await _tunnel(company_proxy, proxies, address, port)
        if outcome != Reason.UNREACHABLE:
            break
    if outcome == Reason.PROXY_REFUSED and isinstance(host, str):
        outcome = await _tunnel(company_proxy, proxies, host, port)
    if outcome == Reason.PROXY_REFUSED and host and plain and await plain.client_speaks_http():
        sock = await dial(proxies, company_proxy.server.port)
        return plain.carry(company_proxy, sock, host, port) if sock else Reason.PROXY_UNREACHABLE
    return outcome


def _object_to_name(
    company_proxy: CompanyProxy, policy: Policy, name: str, port: int
) -> Reason | None:
    """Returns a reason to refuse a name whose address only the proxy will know, or None."""
    closed = {company_proxy.server.port, *policy.closed_local_ports, *policy.closed_internal_ports}
    if port in closed and port not in _WEB_PORTS:
        return Reason.CLOSED
    if is_local_name(name) and name not in (rule.domain for rule in policy.internal):
        return Reason.INTERNAL_ADDRESS
    return None


async def _addresses_of(company_proxy: CompanyProxy, policy: Policy) -> list[Address]:
    """Resolves the proxy. The operator may give a short name, so the search domains apply."""
    try:
        async with asyncio.timeout(_ANSWER_SECONDS):
            found = await asyncio.get_running_loop().getaddrinfo(
                company_proxy.server.host, company_proxy.server.port, type=socket.SOCK_STREAM
            )
    except OSError:
        return []
    addresses = [normal_address(ip_address(each[4][0])) for each in found]
    if policy.closed_internal_ports:
        # Only a pod has these ports. Its loopback is shared with the workload, which could listen
        # there and receive the proxy's password.
        return [each for each in addresses if not (each.is_loopback or each.is_unspecified)]
    return addresses


def _is_here(address: Address) -> bool:
    return address.is_loopback or address.is_unspecified or is_own(address)


def _is_among(address: Address, proxies: list[Address]) -> bool:
    """Whether `address` reaches the proxy. A local proxy may listen on every local address."""
    return any(
        form in proxies or (_is_here(form) and any(map(_is_here, proxies)))
        for form in forms(address)
    )


async def _tunnel(
    company_proxy: CompanyProxy, proxies: list[Address], host: str | Address, port: int
) -> Outcome:
    if not (sock := await dial(proxies, company_proxy.server.port)):
        return Reason.PROXY_UNREACHABLE
    with contextlib.ExitStack() as unless_open:
        unless_open.enter_context(sock)
        try:
            async with asyncio.timeout(_ANSWER_SECONDS):
                status = await _ask_for_tunnel(company_proxy, sock, host_and_port(host, port))
        except TimeoutError:
            return Reason.UNREACHABLE
        except OSError:
            status = None
        if status is None:
            return Reason.PROXY_UNREACHABLE
        if 200 <= status < 300:
            unless_open.pop_all()
            return sock
    if status in (401, 407):
        return Reason.PROXY_LOGIN
    return Reason.UNREACHABLE if status in (500, 502, 503, 504) else Reason.PROXY_REFUSED


async def _ask_for_tunnel(
    company_proxy: CompanyProxy, sock: socket.socket, target: str
) -> int | None:
    """Sends CONNECT, and returns the reply's status, or None if the reply is not HTTP.

    The rest of the reply is discarded.
    """
    loop = asyncio.get_running_loop()
    request = f"CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n".encode()
    if company_proxy.token:
        request += b"Proxy-Authorization: Basic " + company_proxy.token + b"\r\n"
    await loop.sock_sendall(sock, request + b"\r\n")
    head = bytearray()
    while not head.endswith((b"\n\r\n", b"\n\n")):
        # Read a byte at a time, since the greeting of a server that speaks first may follow at
        # once.
        if len(head) == _MAX_HEAD_BYTES or not (byte := await loop.sock_recv(sock, 1)):
            return None
        head += byte
    status = _STATUS.match(head)
    return int(status[1]) if status else None
