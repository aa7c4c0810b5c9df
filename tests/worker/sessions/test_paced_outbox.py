"""A viewer on a slow link, as a channel whose frames are shown only when the test says so."""

import asyncio
import collections

from onggi_common.screen.emulator import Screen
from onggi_common.screen.sizes import Size
from onggi_worker.sessions.paced_outbox import PacedOutbox, Window

FLOOD = b"".join(b"%070d\r\n" % n for n in range(10_000))


class SlowViewer:
    def __init__(self):
        self.screen, self.frames, self.total, self.heard = Screen(Size(80, 24)), [], 0, True
        self.outbox = PacedOutbox(self, self.screen, lambda: self.heard)
        self.task = asyncio.create_task(self.outbox.deliver())

    async def send(self, item):
        self.frames.append(item)

    def print(self, output):
        self.screen.feed(output)
        self.outbox.add(output)

    async def take(self):
        """One round trip: the bytes that were on their way."""
        await asyncio.sleep(0)
        await asyncio.sleep(0)
        data = b"".join(each for each in self.frames if isinstance(each, bytes))
        self.frames.clear()
        self.total += len(data)
        self.outbox.on_input({"type": "shown", "bytes": self.total})
        return data

    async def take_all(self):
        data = b""
        while more := await self.take():
            data += more
        return data


def scenario(steps):
    async def run():
        viewer = SlowViewer()
        await viewer.take_all()
        await steps(viewer)

    return lambda: asyncio.run(run())


@scenario
async def test_output_arrives_whole_while_nobody_types(viewer):
    viewer.print(FLOOD)
    assert await viewer.take_all() == FLOOD


@scenario
async def test_ctrl_c_skips_a_flood_and_the_scrollback_comes_on_request(viewer):
    viewer.print(FLOOD)
    await asyncio.sleep(0)
    viewer.outbox.on_input(b"\x03")
    viewer.print(b"^Cprompt")
    data = await viewer.take_all()
    assert b"^Cprompt" in data
    assert len(data) < 32_000
    viewer.outbox.on_input({"type": "scrollback"})
    assert b"%070d" % 5000 in await viewer.take_all()


@scenario
async def test_a_key_does_not_wait_behind_the_scrollback(viewer):
    viewer.screen.feed(FLOOD)
    viewer.outbox.on_input({"type": "scrollback"})
    await asyncio.sleep(0)
    viewer.outbox.on_input(b"k")
    viewer.print(b"echo")
    data = await viewer.take_all()
    assert b"echo" in data
    assert len(data) < 32_000


@scenario
async def test_a_long_copy_after_a_key_is_not_skipped(viewer):
    copy = b"\x1b]52;c;" + b"eHh4" * 100_000 + b"\a"
    viewer.outbox.on_input(b"y")
    for start in range(0, len(copy), 2**16):
        viewer.print(copy[start : start + 2**16])
        await asyncio.sleep(0)
    assert await viewer.take_all() == copy


@scenario
async def test_output_flows_while_reports_are_stuck_behind_a_paste(viewer):
    viewer.heard = False
    viewer.print(FLOOD)
    assert await viewer.take() == FLOOD


def test_the_window_fills_a_link_and_queues_little():
    for rate, latency in [(30e3, 0.05), (1e6, 0.2)]:
        window, flying, now, free_at, sent = Window(), collections.deque(), 0.0, 0.0, 0
        while now < 20:
            while not window.full:
                window.note_sent(count := window.size // 4, now)
                sent, free_at = sent + count, max(free_at, now) + count / rate
                flying.append((sent, free_at + latency))
            total, now = flying.popleft()
            window.note_shown(total, now)
            assert now < 5 or free_at - now < 0.5
        assert total > 0.8 * rate * now
