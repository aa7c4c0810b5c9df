"""Serves `<workspace>.<domain>/…`, which the stock client needs, as `/w/<workspace>/…`."""

import re

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send


class WorkspaceHosts:
    def __init__(self, app: ASGIApp, domain: str) -> None:
        self._app = app
        self._host = re.compile(rf"([0-9a-f-]{{36}})\.{re.escape(domain)}(:\d+)?")

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if match := self._host.fullmatch(Headers(scope=scope).get("host", "").lower()):
            scope = {**scope, "path": f"/w/{match[1]}{scope['path']}"}
        await self._app(scope, receive, send)
