"""What a worker keeps of the journal that the one before it left."""

import contextlib

from onggi_common.screen.sizes import Size
from onggi_worker.sessions.journal import ScreenJournal
from onggi_worker.sessions.session import Session


def test_a_replayed_flood_holds_no_more_than_the_scrollback():
    facts = {"name": "main", "pid": -1, "agent": None, "startedAt": 0.0}
    with contextlib.closing(ScreenJournal.create(Size(80, 24))) as journal:
        journal.append(b"x\r\n" * 40_000)
        screen = Session(facts, journal, None, print).screen
    # Asked directly, since every reader of the scrollback trims it first.
    assert 10_000 <= screen._terminal.get("scrollback_rows", "size_t") < 11_000
