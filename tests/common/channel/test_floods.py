import asyncio

import pytest

from onggi_common.channel.calls import MAX_RESULT_VALUES, Channel
from onggi_common.channel.framing import FramingError, encode


def channel_that_got(data):
    reader = asyncio.StreamReader()
    reader.feed_data(data)
    return Channel(reader, None)


def test_a_reply_of_too_many_values_is_refused_before_anyone_validates_it():
    async def result(count):
        return await channel_that_got(encode({"result": {"a": [{}] * count}})).result()

    assert len(asyncio.run(result(MAX_RESULT_VALUES - 2))["a"]) == MAX_RESULT_VALUES - 2
    with pytest.raises(FramingError, match="over 100000 values"):
        asyncio.run(result(MAX_RESULT_VALUES))


def test_buffered_frames_leave_other_tasks_their_turns():
    order = []

    async def read(name):
        channel = channel_that_got(encode(b"") * 3)
        for _ in range(3):
            await channel.receive()
            order.append(name)

    async def both():
        await asyncio.gather(read("a"), read("b"))

    asyncio.run(both())
    assert "".join(order) == "ababab"
