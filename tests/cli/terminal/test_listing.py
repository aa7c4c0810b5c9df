"""When the viewer reads its workspace's listing, counted in turns that take no time."""

import asyncio
from unittest.mock import Mock

import pytest

from onggi.errors import UnreachableError
from onggi.terminal import tabs
from onggi.terminal.link import SessionLink
from onggi_common.screen.sizes import Size


def turns_between_listings(monkeypatch, *events):
    """Each event befalls the active tab during one listing."""
    pending, gaps, done = list(events), [0], asyncio.Event()

    timeout = asyncio.timeout

    def turn(_seconds):
        gaps[-1] += 1
        return timeout(0)

    async def refresh():
        if not pending:
            done.set()
            await asyncio.Event().wait()
        gaps.append(0)
        pending.pop(0)(row.active)

    async def run():
        row.start()
        await done.wait()

    monkeypatch.setattr(asyncio, "timeout", turn)
    monkeypatch.setattr(tabs, "time", Mock(**{"monotonic.return_value": 0}))
    monkeypatch.setattr(SessionLink, "run", lambda _: asyncio.Event().wait())
    session = Mock(alive=True, last_activity_at="2030-01-01T00:00:00Z", startup_state=None)
    session.name = "main"
    attachment = Mock(refresh=refresh, workspace=Mock(status="ready", sessions=[session]))
    attachment.workspace.session.return_value = session
    row = tabs.Tabs(attachment, Mock(), "main", Size(80, 24))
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


def slow_listing(_tab):
    tabs.time.monotonic.return_value += 2


@pytest.mark.parametrize(
    ("events", "turns"),
    [
        ((nothing, nothing), [1, 1]),  # a sandbox that never tells
        ((news, nothing, news, nothing), [1, 60, 1, 60]),
        ((news, lost_link, nothing), [1, 1, 1]),
        ((news, failed_listing, nothing), [1, 1, 60]),
        ((news, slow_listing, nothing), [1, 1, 60]),
    ],
)
def test_it_polls_only_while_news_could_be_missed(monkeypatch, events, turns):
    assert turns_between_listings(monkeypatch, *events) == turns


def test_a_listing_frees_what_a_flood_left_in_a_still_tab(monkeypatch):
    held = []

    def flood(tab):
        tab.screen.resize(Size(80, 24))
        tab.screen.feed(b"x\r\n" * 40_000)

    def look(tab):
        held.append(tab.screen._terminal.get("scrollback_rows", "size_t"))  # as it is, untrimmed

    turns_between_listings(monkeypatch, flood, look)
    assert 10_000 <= held[0] < 11_000
