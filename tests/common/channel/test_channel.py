import asyncio
import contextlib
import functools
import socket
import struct

import pytest
from hypothesis import given
from hypothesis import strategies as st

from onggi_common.channel.calls import VERSION, CallError, Channel, answer
from onggi_common.channel.framing import MAX_FRAME_BYTES, FramingError, encode, receive
from onggi_common.channel.socket_paths import short_address

messages = st.dictionaries(st.text(), st.none() | st.booleans() | st.integers() | st.text())


def read_all(stream):
    async def read():
        reader = asyncio.StreamReader()
        reader.feed_data(stream)
        reader.feed_eof()
        items = []
        while (item := await receive(reader)) is not None:
            items.append(item)
        return items

    return asyncio.run(read())


def frame(kind, payload):
    return struct.pack("!BI", kind, len(payload)) + payload


@given(st.lists(st.binary() | messages))
def test_frames_arrive_as_sent(items):
    assert read_all(b"".join(map(encode, items))) == items


def test_a_frame_cut_short_is_never_delivered():
    stream = encode(b"whole") + encode({"cut": "short"})
    for length in range(len(encode(b"whole")), len(stream)):
        assert read_all(stream[:length]) == [b"whole"]


@pytest.mark.parametrize(
    "stream",
    [
        frame(2, b""),
        frame(1, b"[]"),
        frame(1, b"{"),
        frame(1, b"\xff"),
        frame(1, b"[" * 100_000),
        struct.pack("!BI", 0, MAX_FRAME_BYTES + 1),
    ],
    ids=["kind", "list", "unfinished", "not text", "deep", "oversized"],
)
def test_a_bad_frame_is_refused(stream):
    with pytest.raises(FramingError):
        read_all(stream)


async def echo(arguments, channel):
    return arguments


async def refuse(arguments, channel):
    raise CallError("missing", "no such thing")


async def crash(arguments, channel):
    raise KeyError("oops")


async def stream(arguments, channel):
    await channel.reply({})
    await channel.send((await channel.receive()).upper())


async def vanish(arguments, channel):
    return None


async def babble(arguments, channel):
    await channel.send(b"not a reply")


def converse(conversation):
    handlers = {each.__name__: each for each in (echo, refuse, crash, stream, vanish, babble)}

    async def run():
        ours, theirs = [await asyncio.open_connection(sock=end) for end in socket.socketpair()]
        server = asyncio.create_task(functools.partial(answer, handlers)(*theirs))
        try:
            with contextlib.closing(Channel(*ours)) as channel:
                return await conversation(channel)
        finally:
            await server

    return asyncio.run(run())


def test_a_call_gives_its_result():
    assert converse(lambda channel: channel.call("echo", {"a": 1})) == {"a": 1}


@pytest.mark.parametrize(
    ("operation", "code"), [("refuse", "missing"), ("crash", "failed"), ("other", "unsupported")]
)
def test_a_failure_reaches_the_caller(operation, code):
    with pytest.raises(CallError) as refusal:
        converse(lambda channel: channel.call(operation, {}))
    assert refusal.value.code == code


@pytest.mark.parametrize("operation", ["vanish", "babble"])
def test_no_proper_reply_is_a_broken_connection(operation):
    with pytest.raises(ConnectionError):
        converse(lambda channel: channel.call(operation, {}))


def test_another_version_is_refused_with_the_next_step():
    async def conversation(channel):
        await channel.send({"version": VERSION + 1, "operation": "echo", "arguments": {}})
        await channel.result()

    with pytest.raises(CallError, match="hibernate it and wake it"):
        converse(conversation)


def test_a_stream_follows_its_reply():
    async def conversation(channel):
        await channel.call("stream", {})
        await channel.send(b"quiet")
        return await channel.receive(), await channel.receive()

    assert converse(conversation) == (b"QUIET", None)


def test_a_socket_can_live_at_a_long_path(tmp_path):
    path = tmp_path / ("deep" * 40) / "socket"
    path.parent.mkdir()
    with socket.socket(socket.AF_UNIX) as listener, short_address(path) as address:
        listener.bind(address)
    assert path.is_socket()
