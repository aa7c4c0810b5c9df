"""Bounds what a connection costs before it has made a request, which uvicorn leaves open.

A request's head has a size limit and a deadline. The number of connections that have yet to send a
request is limited too. Past that limit the one that has been silent longest is closed, so a flood
of idle connections shuts nobody out.
"""

import asyncio
import json
import resource
from collections import OrderedDict
from typing import ClassVar

from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol

from onggi_controller.web.middleware import protocol_header

MAX_HEAD_BYTES = 2**16
# A request's head must arrive this soon after the last reply. It outlasts an idle keep-alive.
HEAD_SECONDS = 90.0
MAX_AWAITED = 4096
_DESCRIPTORS = 2**16


def raise_descriptor_limit() -> None:
    """The usual 1024 would not cover the sockets of three busy workspaces."""
    present, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(present, min(most, _DESCRIPTORS)), most))


class LimitedHttp(HttpToolsProtocol):
    _awaited: ClassVar[OrderedDict["LimitedHttp", None]] = OrderedDict()
    # This counts the bytes since the parser last made progress, so it bounds trailers too.
    _head_bytes = 0
    _head_timer: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._await_head()

    def connection_lost(self, exc: Exception | None) -> None:
        self._stop_timer()
        self._awaited.pop(self, None)
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        if self in self._awaited:
            self._awaited.move_to_end(self)
        while data and not self.transport.is_closing() and self.transport.get_protocol() is self:
            room = MAX_HEAD_BYTES - self._head_bytes
            piece, data = data[:room], data[room:]
            self._head_bytes += len(piece)
            super().data_received(piece)
            if self._head_bytes >= MAX_HEAD_BYTES:
                limit = f"{MAX_HEAD_BYTES // 2**10} KiB"
                self._refuse(431, f"the request's address and headers are over {limit}")

    def send_400_response(self, msg: str) -> None:
        self._refuse(400, "the request is not valid HTTP")

    def on_headers_complete(self) -> None:
        self._head_bytes = 0
        self._stop_timer()
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._head_bytes = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._head_bytes = 0
        # If a timer runs, this request was answered early, and we already await the next head.
        if not self._head_timer:
            self._awaited.pop(self, None)
        super().on_message_complete()

    def on_response_complete(self) -> None:
        if not (self.pipeline or self.transport.is_closing()):
            self._await_head()
        super().on_response_complete()

    def _await_head(self) -> None:
        self._stop_timer()
        self._head_timer = self.loop.call_later(HEAD_SECONDS, self.transport.close)
        self._awaited[self] = None
        self._awaited.move_to_end(self)
        if len(self._awaited) > MAX_AWAITED:
            self._awaited.popitem(last=False)[0].transport.abort()

    def _stop_timer(self) -> None:
        if self._head_timer:
            self._head_timer.cancel()
        self._head_timer = None

    def _refuse(self, status: int, message: str) -> None:
        """Answers a request that never reaches the app, in the same form as the app's errors."""
        body = json.dumps({"message": message, "fieldViolations": []}).encode()
        head = b"content-type: application/json\r\nconnection: close\r\ncontent-length: %d\r\n\r\n"
        protocol = b"%s: %s\r\n" % protocol_header.HEADER
        self.transport.write(STATUS_LINE[status] + protocol + head % len(body) + body)
        self.transport.close()
