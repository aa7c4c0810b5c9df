"""Bounds request bodies while they arrive, since routes read theirs before checking the key.

Each body has a size limit and a minimum rate. It also counts against a total for all open requests:
in memory, or on disk for uploads. The first FREE_BYTES of a body do not count, so a flood of large
bodies blocks no ordinary request.
"""

import asyncio
import contextlib
import math
import re
import time
from collections import Counter

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

MAX_BODY_BYTES = 2**20
MAX_UPLOAD_BYTES = 512 * 2**20
FREE_BYTES = 2**16
HELD_BYTES = 128 * 2**20
SPOOLED_BYTES, SPOOLED_BYTES_A_USER = 2 * 2**30, 2**30
PATIENCE_SECONDS = 60.0
_SLOWEST_BYTES_A_SECOND = 1024
# These routes check the caller first. One spools to disk; the other streams, within its own limit.
_UPLOAD = re.compile(r"POST /w/[^/]+/api/session/[^/]+")
_STREAM = re.compile(r"PUT /v1/snapshots/[^/]+/content")


class _Room:
    def __init__(self, total: int, each: int) -> None:
        self._total, self._each = total, each
        self._taken = Counter[str]()

    def take(self, holder: str, size: int) -> None:
        if self._taken[holder] + size > self._each or self._taken.total() + size > self._total:
            raise HTTPException(503, "too many large requests are arriving at once; try again")
        self._taken[holder] += size

    def give_back(self, holder: str, size: int) -> None:
        self._taken -= Counter({holder: size})


class _Body:
    def __init__(self, scope: Scope, receive: Receive, limit: float, room: _Room | None) -> None:
        self._scope, self._receive, self._limit, self._room = scope, receive, limit, room
        self._received = self._taken = 0
        self._holder = ""
        self._patience = PATIENCE_SECONDS
        self._whole = False

    async def receive(self) -> Message:
        if self._whole:  # the route only listens for a hang-up
            return await self._receive()
        if not self._received:
            self._check_size(int(Headers(scope=self._scope).get("content-length", 0)))
            self._holder = self._scope.get("state", {}).get("user_id", "")
        message = await self._next_in_time()
        self._whole = not message.get("more_body")
        self._received += len(message.get("body", b""))
        self._check_size(self._received)
        if self._room and (more := self._received - FREE_BYTES - self._taken) > 0:
            self._room.take(self._holder, more)
            self._taken += more
        return message

    def close(self) -> None:
        if self._room and self._taken:
            self._room.give_back(self._holder, self._taken)

    def _check_size(self, size: int) -> None:
        if size > self._limit:
            raise HTTPException(413, f"the request is over the limit of {self._limit // 2**20} MiB")

    async def _next_in_time(self) -> Message:
        """Waiting spends a time budget and bytes refill it, so a trickle also times out."""
        began = time.monotonic()
        try:
            async with asyncio.timeout(self._patience):
                message = await self._receive()
        except TimeoutError:
            raise HTTPException(408, "the request's body came too slowly; send it again") from None
        earned = len(message.get("body", b"")) / _SLOWEST_BYTES_A_SECOND
        self._patience = min(PATIENCE_SECONDS, self._patience - (time.monotonic() - began) + earned)
        return message


class BodyLimit:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        self._memory = _Room(HELD_BYTES, HELD_BYTES)
        self._disk = _Room(SPOOLED_BYTES, SPOOLED_BYTES_A_USER)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        route = f"{scope['method']} {scope['path']}"
        if _UPLOAD.fullmatch(route):
            body = _Body(scope, receive, MAX_UPLOAD_BYTES, self._disk)
        elif _STREAM.fullmatch(route):
            body = _Body(scope, receive, math.inf, None)
        else:
            body = _Body(scope, receive, MAX_BODY_BYTES, self._memory)
        with contextlib.closing(body):
            await self._app(scope, body.receive, send)
