"""The gateway's copy inside the kernel, between real sockets."""

import asyncio
import contextlib
import os
import random
import socket

import pytest
import uvloop

from onggi_controller.web.gateway.splice import splice


def play(scenario, unread=b""):
    """On the controller's kind of loop. A writer that closes with bytes unread resets."""

    async def run():
        (writer, source), (sink, reader) = socket.socketpair(), socket.socketpair()
        with writer, source, sink, reader:
            for end in (writer, source, sink, reader):
                end.setblocking(False)
            before = set(os.listdir("/proc/self/fd"))
            source.send(unread)
            await scenario(writer, asyncio.create_task(splice(source, sink)), reader)
            assert len(os.listdir("/proc/self/fd")) <= len(before)

    uvloop.run(asyncio.wait_for(run(), 60))


async def send_until_held(writer, data):
    sent = 0
    for _ in range(1000):
        with contextlib.suppress(BlockingIOError):
            sent += writer.send(data[sent:])
        await asyncio.sleep(0)
    return sent


@pytest.mark.parametrize("unread", [b"", b"so it resets"])
def test_a_slow_reader_holds_the_writer_back_and_gets_every_byte(unread):
    data = memoryview(random.Random(0).randbytes(32 << 20))

    async def scenario(writer, splicing, reader):
        loop, received = asyncio.get_running_loop(), bytearray()
        sent = await send_until_held(writer, data)
        assert sent < len(data) / 2
        writer.close()
        while len(received) < sent:
            received += await loop.sock_recv(reader, 1 << 16)
        assert received == data[:sent]
        await splicing

    play(scenario, unread)


def test_it_ends_when_a_stuck_reader_leaves():
    async def scenario(writer, splicing, reader):
        await send_until_held(writer, memoryview(bytes(32 << 20)))
        assert not splicing.done()
        reader.close()
        await splicing

    play(scenario)
