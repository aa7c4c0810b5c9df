"""The settings of the operator's company proxy, and the names that must not be sent to it."""

import asyncio
import base64
import re
import socket
from dataclasses import dataclass

from onggi_common.proxies import Proxy, parse_proxy

_MAX_HEAD_BYTES = 32768
_STATUS = re.compile(rb"HTTP/1\.[01] +([0-9]{3})\b")
# The meaning of these names depends on where they are resolved, as with a cloud's metadata service.
_LOCAL_ENDINGS = (".localhost", ".localdomain", ".local", ".internal", ".arpa", ".svc")


@dataclass(frozen=True)
class Parent:
    proxy: Proxy
    no_proxy: str

    @property
    def token(self) -> bytes:
        """The login as Basic authentication sends it; empty if there is none."""
        login = self.proxy.login
        return base64.b64encode(":".join(login).encode()) if login else b""


def parse_parent(settings: object) -> Parent | None:
    match settings:
        case None:
            return None
        case {"url": str(url), "noProxy": str(no_proxy)} if url.startswith("http://"):
            return Parent(parse_proxy(url), no_proxy)
    raise ValueError("the upstream proxy needs an http:// url and noProxy")


def is_local_name(name: str) -> bool:
    return "." not in name or name.endswith(_LOCAL_ENDINGS)


async def ask_for_tunnel(parent: Parent, sock: socket.socket, target: str) -> int | None:
    """Sends CONNECT, and returns the reply's status, or None if the reply is not HTTP.

    The rest of the reply is discarded.
    """
    loop = asyncio.get_running_loop()
    request = f"CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n".encode()
    if parent.token:
        request += b"Proxy-Authorization: Basic " + parent.token + b"\r\n"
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
