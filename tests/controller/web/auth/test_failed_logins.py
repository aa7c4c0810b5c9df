import asyncio

import pytest
from starlette.requests import HTTPConnection

from onggi_controller.errors import RefusedError
from onggi_controller.web.auth import failed_logins
from onggi_controller.web.auth.failed_logins import MAX_FAILURES, FailedLogins, source_of


async def attempt(logins, source, key, gate=None):
    async def look_up():
        if gate:
            await gate()
        return 200 if key.startswith("right") else None

    try:
        return await logins.attempt(source, key, look_up, "wrong")
    except RefusedError as error:
        return error.status


def test_failures_are_limited_for_a_minute_and_lock_out_no_right_key():
    now = [0]
    logins = FailedLogins(lambda: now[0])

    def status(source, key):
        return asyncio.run(attempt(logins, source, key))

    assert {status("office", f"guess{each}") for each in range(MAX_FAILURES)} == {401}
    assert [status("office", key) for key in ("guess", "right", "guess", "")] == [
        429,
        200,
        429,
        429,
    ]
    assert status("home", "guess") == 401
    now[0] = 60
    assert status("office", "guess") == 401


def test_a_flood_has_one_lookup_at_a_time_which_a_known_key_does_not_wait_for():
    async def scenario():
        logins, release, entered = FailedLogins(), asyncio.Event(), []

        async def gate():
            entered.append(1)
            await release.wait()

        await attempt(logins, "office", "right")
        for _ in range(MAX_FAILURES):
            await attempt(logins, "office", "guess")
        flood = asyncio.gather(*(attempt(logins, "office", f"g{n}", gate) for n in range(50)))
        await asyncio.sleep(0)
        assert await attempt(logins, "office", "right") == 200
        assert await attempt(logins, "home", "right too") == 200
        assert len(entered) == 1
        release.set()
        assert set(await flood) == {429}

    asyncio.run(scenario())


def test_only_so_many_addresses_are_remembered(monkeypatch):
    monkeypatch.setattr(failed_logins, "MOST_KEPT", 3)

    async def scenario():
        logins = FailedLogins()
        for source in ["first"] * MAX_FAILURES + ["a", "b", "c"]:
            await attempt(logins, source, "guess")
        assert await attempt(logins, "first", "guess") == 401

    asyncio.run(scenario())


@pytest.mark.parametrize(
    ("peer", "forwarded", "behind_proxy", "source"),
    [
        ("192.0.2.1", "192.0.2.9", False, "192.0.2.1"),
        ("192.0.2.1", "192.0.2.8, 192.0.2.9", True, "192.0.2.9"),
        ("192.0.2.1", "junk", True, "192.0.2.1"),
        ("2001:db8::1:2:3:4", "", False, "2001:db8::/64"),
        ("::ffff:192.0.2.1", "", False, "192.0.2.1"),
        (None, "", False, "the private socket"),
    ],
)
def test_who_a_failure_counts_against(peer, forwarded, behind_proxy, source):
    headers = [(b"x-forwarded-for", forwarded.encode())]
    scope = {"type": "http", "headers": headers, "client": peer and (peer, 1)}
    assert source_of(HTTPConnection(scope), behind_proxy) == source
