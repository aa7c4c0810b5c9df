import asyncio
import socket

import uvicorn
from starlette.websockets import WebSocket, WebSocketDisconnect
from websockets.asyncio.client import unix_connect

from onggi_controller.web.middleware.cut_replies import CutReplies


def test_a_frame_sent_after_uvicorn_has_closed_the_socket_is_a_disconnection(tmp_path):
    failures = []

    async def route(scope, receive, send):
        client = WebSocket(scope, receive, send)
        await client.accept()
        await client.receive()
        try:
            await client.send_text("too late")
        except Exception as error:
            failures.append(type(error))

    async def send_too_much():
        config = uvicorn.Config(
            CutReplies(route),
            ws="websockets-sansio",
            ws_max_size=10,
            lifespan="off",
            log_config=None,
        )
        server = uvicorn.Server(config)
        with socket.socket(socket.AF_UNIX) as listener:
            listener.bind(path := str(tmp_path / "s"))
            listener.listen()
            serving = asyncio.create_task(server.serve([listener]))
            async with unix_connect(path) as client:
                await client.send("x" * 100)
                await client.wait_closed()
            server.should_exit = True
            await serving
        return client.close_code

    assert asyncio.run(send_too_much()) == 1009
    assert failures == [WebSocketDisconnect]
