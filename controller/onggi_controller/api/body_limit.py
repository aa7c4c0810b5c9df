"""Refuses an oversized body while it arrives, since routes read theirs before checking the key."""

import re

from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

MAX_BODY_BYTES = 2**20
MAX_UPLOAD_BYTES = 512 * 2**20
# This route checks its token first, and spools the upload to disk.
_UPLOAD_PATH = re.compile(r"/w/[^/]+/api/session/[^/]+")


class BodyLimit:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        limit = MAX_UPLOAD_BYTES if _UPLOAD_PATH.fullmatch(scope["path"]) else MAX_BODY_BYTES
        received = 0

        async def counting() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            if received > limit:
                raise HTTPException(413, f"the request is over the limit of {limit // 2**20} MiB")
            return message

        await self._app(scope, counting, send)
