"""When the overlay reads its workspace's listing, counted in turns that take no time."""

import asyncio
from unittest.mock import Mock

import pytest

from onggi.errors import UnreachableError
from onggi.terminal import tabs
from onggi.terminal.link import Link
from onggi_common.screen.sizes import Size


def turns_between_listings(monkeypatch, *events):
    """Each event befalls the active tab during one listing."""
    pending, gaps, done = list(events), [0], asyncio.Event()

    async def turn(waiting, _seconds):
        waiting.close()
        gaps[-1] += 1
        await asyncio.sleep(0)

    async def refresh():
        if not pending:
            done.set()
            await asyncio.Event().wait()
        gaps.append(0)
        pending.pop(0)(row.active)

    async def run():
        row.start()
        await done.wait()

    monkeypatch.setattr(asyncio, "wait_for", turn)
    monkeypatch.setattr(Link, "run", lambda _: asyncio.Event().wait())
    session = Mock(alive=True, last_activity_at="2030-01-01T00:00:00Z")
    session.name = "main"
    remote = Mock(refresh=refresh, workspace=Mock(status="ready", sessions=[session]))
    row = tabs.Tabs(remote, Mock(), "main", Size(80, 24))
    asyncio.run(run())
    return gaps[1:]


def news(tab):
    tab.listing_changed()


def nothing(_tab):
    pass


def lost_link(tab):
    tab.lost("gone", dropped_input=False)


def failed_listing(_tab):
    raise UnreachableError("busy")


@pytest.mark.parametrize(
    ("events", "turns"),
    [
        ((nothing, nothing), [1, 1]),  # a sandbox that never tells
        ((news, nothing, news, nothing), [1, 60, 1, 60]),
        ((news, lost_link, nothing), [1, 1, 1]),
        ((news, failed_listing, nothing), [1, 1, 60]),
    ],
)
def test_it_polls_only_while_news_could_be_missed(monkeypatch, events, turns):
    assert turns_between_listings(monkeypatch, *events) == turns
