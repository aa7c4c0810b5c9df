"""Keeps a traceback out of the log when a revocation cuts a download short.

Starlette cannot send a refusal once a reply has begun, and raises RuntimeError from it. Leaving the
reply unfinished makes the server close the connection, which tells the client.
"""

from starlette.types import ASGIApp, Receive, Scope, Send

from onggi_controller.errors import UnauthenticatedError


class CutReplies:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await self._app(scope, receive, send)
        except RuntimeError as error:
            if not isinstance(error.__cause__, UnauthenticatedError):
                raise
