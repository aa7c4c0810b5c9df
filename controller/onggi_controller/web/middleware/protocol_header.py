"""Names the server's protocol number in every HTTP reply, so that the CLI need not guess it."""

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from onggi_common.protocol import PROTOCOL, PROTOCOL_HEADER

HEADER = (PROTOCOL_HEADER.lower().encode(), str(PROTOCOL).encode())
# The last two are the HTTP replies to a WebSocket's handshake: accepted, and refused.
_HEADS = frozenset({"http.response.start", "websocket.accept", "websocket.http.response.start"})


class ProtocolHeader:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_header(message: Message) -> None:
            if message["type"] in _HEADS:
                message = {**message, "headers": [*(message.get("headers") or ()), HEADER]}
            await send(message)

        await self._app(scope, receive, send_with_header)
