import asyncio
import contextlib
import gc
import socket

import uvloop

from onggi_common.channel.calls import Channel
from onggi_worker import keeper_link
from onggi_worker.__main__ import serve


def test_the_worker_still_answers_after_a_garbage_collection(tmp_path, monkeypatch):
    async def sessions():
        with contextlib.closing(Channel(*await asyncio.open_unix_connection("worker"))) as channel:
            return (await channel.call("sessions", {}))["sessions"]

    async def run():
        serving = asyncio.create_task(serve(listener, link))
        assert await sessions() == []
        gc.collect()
        assert await sessions() == []
        keeper.close()
        await serving

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    keeper, link = socket.socketpair(type=socket.SOCK_SEQPACKET)
    with keeper, link, socket.socket(socket.AF_UNIX) as listener:
        listener.bind("worker")
        listener.listen()
        keeper_link.send(keeper, {"type": "ready"}, [])
        uvloop.run(run())
