"""What the reconnecting loop does after each way in which an attempt can end."""

import asyncio
from unittest.mock import AsyncMock, Mock

import pytest
from websockets.exceptions import ConnectionClosedError
from websockets.frames import Close

from onggi.connection import reconnect
from onggi.connection.access import Access
from onggi.connection.reconnect import Drop, Reconnector
from onggi.errors import OnggiError, UnreachableError
from onggi_common.protocol import CloseCode

EXPIRED = ConnectionClosedError(Close(CloseCode.UNAUTHENTICATED, "expired"), None)
CUT = ConnectionClosedError(None, None)
REFUSED = OSError("refused")


@pytest.fixture
def play(monkeypatch):
    """Gives a transcript of the attempts, drops and pauses. A failure in a list comes late."""

    def play(*failures, pause=None):
        reconnector, remaining, transcript = Reconnector(), list(failures), []

        async def attempt():
            transcript.append("renew" if reconnector.needs_new_token else "try")
            if not remaining:
                return transcript
            failure = remaining.pop(0)
            reconnector.established = isinstance(failure, list)
            raise failure[0] if reconnector.established else failure

        async def on_drop(drop):
            transcript.append(drop)
            return pause

        async def sleep(seconds):
            transcript.append(seconds)

        monkeypatch.setattr(asyncio, "sleep", sleep)
        return asyncio.run(reconnector.run(attempt, on_drop))

    return play


def test_pauses_grow_to_a_limit_and_start_again_after_a_success(play):
    transcript = play(*[REFUSED] * 6, UnreachableError("away"), [CUT], REFUSED)
    assert transcript[2::3] == [0.1, 0.2, 0.4, 0.8, 1.6, 3.0, 3.0, 0.1, 0.2]


def test_the_caller_may_choose_the_pause(play):
    assert play(CUT, pause=30) == ["try", Drop(None, ""), 30, "try"]


def test_a_token_that_expired_unused_is_renewed_at_once_and_in_silence(play):
    assert play(EXPIRED) == ["try", "renew"]


def test_a_token_that_expires_in_use_is_a_drop(play):
    drop = Drop(CloseCode.UNAUTHENTICATED, "expired")
    assert play([EXPIRED], [EXPIRED]) == ["try", drop, 0.1, "renew", drop, 0.1, "renew"]


def test_a_new_token_that_is_refused_is_reported_even_across_an_outage(play):
    drops = play(EXPIRED, REFUSED, EXPIRED)[2::3]
    assert [drop.token_refused for drop in drops] == [False, True]


def test_any_other_error_is_final(play):
    with pytest.raises(OnggiError, match="deleted"):
        play(OnggiError("deleted"))


def test_a_socket_that_is_cancelled_just_as_it_has_closed_stays_cancelled(monkeypatch):
    closing, closed = asyncio.Event(), asyncio.Event()

    async def close():
        closing.set()
        await closed.wait()

    async def use():
        async with reconnect.connected(Access("id", "http://onggi/w/id", "t0ken", None), "/"):
            pass

    async def cancel_it():
        task = asyncio.create_task(use())
        await closing.wait()
        closed.set()
        task.cancel()
        await task

    socket = Mock(close=close)
    monkeypatch.setattr(reconnect, "open_socket", AsyncMock(return_value=socket))
    with pytest.raises(asyncio.CancelledError):
        asyncio.run(cancel_it())
    socket.transport.abort.assert_called_once()
