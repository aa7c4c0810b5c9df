import asyncio
from datetime import datetime

from onggi_common.channel.framing import MAX_FRAME_BYTES, encode
from onggi_sidekick.capture.egress_log import FILE_BYTES, MAX_ENTRIES, EgressLog
from onggi_sidekick.policy.decision import Reason


def ports(log, limit=10):
    return [entry["port"] for entry in log.newest(limit)]


def test_the_newest_entries_come_oldest_first(tmp_path):
    log = EgressLog(tmp_path)
    for port in (1, 2, 3):
        log.record("a.test", port, Reason.DENIED)
    assert (ports(log, 2), ports(log, 0)) == ([2, 3], [])
    [entry] = log.newest(1)
    assert datetime.fromisoformat(entry.pop("time")).tzinfo
    assert entry.pop("mark")
    assert entry == {"host": "a.test", "port": 3, "allowed": False, "reason": "denied"}


def test_a_torn_last_line_costs_only_itself(tmp_path):
    for port in (1, 2):
        EgressLog(tmp_path).record("a.test", port, Reason.LISTED)
    [path] = tmp_path.iterdir()
    path.write_bytes(path.read_bytes()[:-20])
    log = EgressLog(tmp_path)
    log.record("a.test", 3, Reason.LISTED)
    assert ports(log, 2) == [1, 3]


def test_the_log_is_bounded_and_a_full_reply_fits_in_a_frame(tmp_path):
    log = EgressLog(tmp_path)
    for port in range(20_000):
        log.record("x" * 253, port, Reason.TOO_MANY_CONNECTIONS)
    assert sum(path.stat().st_size for path in tmp_path.iterdir()) < 2 * FILE_BYTES + 1000
    assert ports(log, 10**9) == list(range(20_000 - MAX_ENTRIES, 20_000))
    assert len(encode({"entries": log.newest(MAX_ENTRIES)})) < MAX_FRAME_BYTES


def test_a_reader_gets_what_follows_its_mark_also_across_a_restart(tmp_path):
    async def read(log, after, seconds=0):
        return {
            each["port"]: each["mark"] for each in await log.entries_after(5000, after, seconds)
        }

    async def scenario():
        log = EgressLog(tmp_path)
        for port in range(300):
            log.record("a.test", port, Reason.LISTED)
        marks = await read(log, "of another pod")
        assert list(marks) == list(range(300))
        assert list(await read(log, marks[297])) == [298, 299]
        assert list(await read(log, marks[9])) == list(range(10, 300))
        log = EgressLog(tmp_path)
        assert await read(log, marks[299]) == {}
        asyncio.get_running_loop().call_soon(log.record, "a.test", 300, Reason.LISTED)
        later = await read(log, marks[299], seconds=60)
        assert list(later) == [300]
        assert later[300] not in marks.values()

    asyncio.run(scenario())
