"""One direction of one stream: the bytes that wait for the receiver, and the sender's credit.

A sender gets credit only for bytes that have left, so a slow reader holds back its own stream and
no other. The window widens while it is used up quickly, or a distant host would be slow.
"""

import time
from dataclasses import dataclass

from onggi_sidekick.broker.headers import Headers
from onggi_sidekick.broker.http2.budget import SPARE_BYTES, Budget
from onggi_sidekick.broker.http2.endpoint import Endpoint

FIRST_WINDOW = 2**16 - 1  # This is the protocol's default.
_WIDEST_WINDOW = FIRST_WINDOW * 64
_QUICK_SECONDS = 1
_TURN_BYTES = 2**17


@dataclass(frozen=True)
class Side:
    """A stream on one of the two connections. Its id is 0 if it was never opened."""

    endpoint: Endpoint
    id: int

    def is_open(self) -> bool:
        return self.endpoint.is_open(self.id)

    def reset(self, code: int) -> None:
        self.endpoint.reset(self.id, code)


class Flow:
    def __init__(self, source: Side, sink: Side, budget: Budget) -> None:
        self.queue = bytearray()
        self.trailers: Headers | None = None  # This is a list once the message is complete.
        self.finished = False  # Once this is true, nothing more is sent.
        self.received = 0
        self.last_heard = 0.0
        self._source, self._sink, self._budget = source, sink, budget
        self._window, self._owed = FIRST_WINDOW, 0
        self._credited_at = time.monotonic()

    def send_head(self, headers: Headers, *, ends: bool) -> None:
        self._sink.endpoint.http.send_headers(self._sink.id, headers, end_stream=ends)
        self.finished = ends

    def count(self, data: bytes, padded_size: int) -> None:
        self.received += len(data)
        self._owed += padded_size
        self.last_heard = time.monotonic()

    def send(self) -> bool:
        """Sends one turn's worth, if the receiver's windows allow. Returns whether it did."""
        if self.finished:
            return False
        http, stream_id = self._sink.endpoint.http, self._sink.id
        room, waiting = max(http.local_flow_control_window(stream_id), 0), len(self.queue)
        size = min(waiting, room, _TURN_BYTES)
        data = bytes(self.queue[:size])
        del self.queue[:size]
        self.finished = self.trailers is not None and not self.queue
        step = http.max_outbound_frame_size
        for start in range(0, size, step):
            is_last = self.finished and not self.trailers and start + step >= size
            http.send_data(stream_id, data[start : start + step], end_stream=is_last)
        if self.finished and self.trailers:
            http.send_headers(stream_id, self.trailers, end_stream=True)
        elif self.finished and not size:
            http.end_stream(stream_id)
        self._give_credit(may_widen=waiting <= room)
        return bool(size)

    def discard(self, padded_size: int) -> None:
        """Gives the sender credit for bytes that go nowhere, and for all that it is still owed."""
        credit, self._owed = self._owed + padded_size, 0
        if credit and self._source.is_open():
            self._source.endpoint.http.increment_flow_control_window(credit, self._source.id)

    def stop(self) -> None:
        self.finished = True
        self.queue.clear()
        self._resize(FIRST_WINDOW)

    def _give_credit(self, *, may_widen: bool) -> None:
        credit = self._owed - len(self.queue)
        if credit < self._window // 2 or self.trailers is not None or not self._source.is_open():
            return
        self._owed -= credit
        now, before = time.monotonic(), self._window
        if now - self._credited_at > _QUICK_SECONDS:
            self._resize(max(before // 2, FIRST_WINDOW))
        elif may_widen:
            self._resize(min(before * 2, _WIDEST_WINDOW))
        self._credited_at = now
        if credit := credit + self._window - before:
            self._source.endpoint.http.increment_flow_control_window(credit, self._source.id)

    def _resize(self, window: int) -> None:
        growth = window - self._window
        # Half is left for replies that are read whole.
        if self._budget.borrow(growth, leaving=SPARE_BYTES // 2 if growth > 0 else 0):
            self._window = window
