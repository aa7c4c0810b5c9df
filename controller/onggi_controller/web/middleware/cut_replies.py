"""Keeps a traceback out of the log when a download or a WebSocket is cut short.

Starlette cannot send a refusal once a reply has begun, and raises RuntimeError from it. That
happens when access is revoked. Leaving the reply unfinished makes the server close the connection,
which tells the client.

uvicorn closes a WebSocket by itself after a bad frame or a missed ping. A frame that we send just
then raises RuntimeError too, where ASGI asks for an OSError, which routes take as a disconnection.
"""

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from onggi_controller.errors import UnauthenticatedError


class CutReplies:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_frame(message: Message) -> None:
            try:
                await send(message)
            except RuntimeError as error:
                if message["type"] != "websocket.send":
                    raise
                raise ConnectionResetError from error

        try:
            await self._app(scope, receive, send_frame if scope["type"] == "websocket" else send)
        except RuntimeError as error:
            if not isinstance(error.__cause__, UnauthenticatedError):
                raise
