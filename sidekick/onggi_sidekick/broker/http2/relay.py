"""Joins the client's HTTP/2 connection to the host's, stream by stream. It does no I/O.

Each connection has its own settings, pings and windows. Only requests, responses, resets and the
host's GOAWAY cross.
"""

import time

from h2.errors import ErrorCodes
from h2.events import (
    ConnectionTerminated,
    Event,
    RemoteSettingsChanged,
    RequestReceived,
    StreamReset,
    WindowUpdated,
)

from onggi_sidekick.broker.http2.budget import MAX_STREAMS, Budget
from onggi_sidekick.broker.http2.endpoint import Endpoint, ViolationError
from onggi_sidekick.broker.http2.flow import Side
from onggi_sidekick.broker.http2.heads import Head
from onggi_sidekick.broker.http2.stream import Stream
from onggi_sidekick.broker.requests import Requests
from onggi_sidekick.net.route import Route
from onggi_sidekick.policy.decision import Reason

# Cancelled or refused requests and changes of settings cost a client nothing, and us or the host
# much. So they are rationed.
WASTE_AT_ONCE, _WASTE_A_SECOND = 2 * MAX_STREAMS, 100
# An upload that was answered early gets this long to stop, or curl would lose the answer.
LINGER_SECONDS = 1
_BATCH_BYTES = 2**17
_MAX_BACKLOG_BYTES = 2**17


class Relay:
    def __init__(
        self, route: Route, budget: Budget, failure: tuple[Reason, str] | None = None
    ) -> None:
        """With `failure`, there is no host, and the client's first request gets that reason."""
        self.client, self.host = Endpoint(faces_host=False), Endpoint(faces_host=True)
        self._route, self._budget, self._failure = route, budget, failure
        self._requests = Requests(route)
        self._streams: dict[Endpoint, dict[int, Stream]] = {self.client: {}, self.host: {}}
        # These streams may have something to send to each end. The first has waited longest.
        self._due: dict[Endpoint, dict[Stream, None]] = {self.client: {}, self.host: {}}
        self._lingering: dict[Stream, float] = {}  # Each one's deadline, the soonest first.
        self._deaf_to: set[Endpoint] = set()
        self._greeted = failure is not None
        self._last_stream: int | None = None  # This is set by our GOAWAY to the client.
        self._waste_left, self._waste_counted_at = float(WASTE_AT_ONCE), time.monotonic()
        self._last_use = time.monotonic()

    def has_room_for(self, source: Endpoint) -> bool:
        """Whether to read more. Windows bound only data, and this bounds every other frame.

        The limit on what we owe the source is the looser one, so that a peer which reads only when
        it has finished writing can finish.
        """
        sink = self.host if source is self.client else self.client
        return sink.backlog() < _MAX_BACKLOG_BYTES and source.backlog() < 4 * _MAX_BACKLOG_BYTES

    def step(self, source: Endpoint) -> bool:
        """Acts on the next frame that `source` has received. Returns False if there is none."""
        if source in self._deaf_to:
            source.discard_input()
            return False
        try:
            if (events := source.next_events()) is None:
                return False
            for event in events:
                self._handle(source, event)
        except ViolationError as violation:
            self._break_off(source, violation.code)
        return True

    def output(self, sink: Endpoint) -> bytes:
        """Returns what to write next. Data waits in its stream until this is called."""
        if sink is self.client and not self._greeted:
            return b""  # A client takes our first settings to say how many streams it may open.
        while sink is self.client and self.seconds_to_wait() == 0:
            self._end(next(iter(self._lingering)))
        due = self._due[sink]
        while due and sink.backlog() < _BATCH_BYTES:
            del due[stream := next(iter(due))]
            if (stream.download if sink is self.client else stream.upload).send():
                due[stream] = None
            self._end_if_over(stream)
        return sink.take_output()

    def has_output(self, sink: Endpoint) -> bool:
        return (self._greeted or sink is self.host) and bool(self._due[sink] or sink.backlog())

    def seconds_to_wait(self) -> float | None:
        """Returns how soon the client has output even if nothing arrives."""
        deadline = next(iter(self._lingering.values()), None)
        return None if deadline is None else max(deadline - time.monotonic(), 0)

    def host_left(self, code: int = ErrorCodes.NO_ERROR) -> None:
        """Unfinished streams get no reset. The client sees its connection end, and may retry."""
        self._deaf_to.add(self.host)
        self._go_away(code)
        for stream in list(self._streams[self.host].values()):
            stream.leave_host(None)
            self._due[self.client][stream] = None

    def is_over(self) -> bool:
        return self._last_stream is not None and not self._streams[self.client]

    def idle_seconds(self) -> float | None:
        """Returns None while a call is open. Pings are no use of the connection."""
        if any(stream.is_open_call() for stream in self._streams[self.client].values()):
            return None
        return time.monotonic() - self._last_use

    def close(self) -> None:
        for stream in list(self._streams[self.client].values()):
            self._forget(stream)

    def _handle(self, source: Endpoint, event: Event) -> None:
        streams = self._streams[source]
        match event:
            case RequestReceived() if source is self.client:
                self._open(event)
            case RequestReceived():
                raise ViolationError(ErrorCodes.PROTOCOL_ERROR)
            case RemoteSettingsChanged():
                self._take_settings(source)
            case ConnectionTerminated() if source is self.host:
                self._take_goaway(event.last_stream_id or 0, event.error_code or 0)
            case WindowUpdated(stream_id=0):
                self._due[source] |= dict.fromkeys(streams.values())
            case _ if stream := streams.get(getattr(event, "stream_id", 0)):
                self._pass_on(source, stream, event)

    def _pass_on(self, source: Endpoint, stream: Stream, event: Event) -> None:
        if isinstance(event, WindowUpdated):
            self._due[source][stream] = None
            return
        self._last_use = time.monotonic()
        if source is self.client:
            stream.from_client(event)
            self._due[self.host][stream] = None
        else:
            stream.from_host(event)
        self._due[self.client][stream] = None
        self._end_if_over(stream)
        if source is self.client and isinstance(event, StreamReset):
            self._count_waste()

    def _open(self, event: RequestReceived) -> None:
        client = Side(self.client, event.stream_id)
        if not self._budget.streams:
            self._record(Reason.TOO_MANY_CONNECTIONS)
        if not self._budget.streams or self._last_stream is not None or self._host_is_full():
            client.reset(ErrorCodes.REFUSED_STREAM)
            self._count_waste()
            return
        stream = Stream(self._route, self._budget, client, self.host)
        self._streams[self.client][client.id] = stream
        self._due[self.client][stream] = None
        self._last_use = time.monotonic()
        request = Head.of(list(event.headers))
        stream.begin(request, self._requests, self._failure, ends=bool(event.stream_ended))
        if stream.host.id:
            self._streams[self.host][stream.host.id] = stream
        elif self._failure:
            self._go_away(ErrorCodes.NO_ERROR)
        else:
            self._count_waste()

    def _host_is_full(self) -> bool:
        limit = self.host.http.remote_settings.max_concurrent_streams
        return len(self._streams[self.host]) >= limit

    def _take_settings(self, source: Endpoint) -> None:
        self._due[source] |= dict.fromkeys(self._streams[source].values())
        if source is self.client:
            self._count_waste()
        else:
            limit = self.host.http.remote_settings.max_concurrent_streams
            self.client.limit_streams(min(limit, MAX_STREAMS))
            self._greeted = True

    def _take_goaway(self, last_stream: int, code: int) -> None:
        self._go_away(code)
        for stream in list(self._streams[self.host].values()):
            if stream.host.id > last_stream:  # The host never began it, so a retry is safe.
                stream.leave_host(ErrorCodes.REFUSED_STREAM)
                self._end_if_over(stream)

    def _go_away(self, code: int) -> None:
        self._greeted = True
        if self._last_stream is None:
            self._last_stream = self.client.http.highest_inbound_stream_id
        elif code == ErrorCodes.NO_ERROR:
            return
        self.client.go_away(self._last_stream, code)

    def _break_off(self, culprit: Endpoint, code: int) -> None:
        if culprit is self.host:
            self._record(Reason.UPSTREAM_PROTOCOL)
            self.host.go_away(0, code)
            self.host_left(ErrorCodes.INTERNAL_ERROR)
        else:
            self._record(Reason.MALFORMED_REQUEST)
            self._deaf_to |= {self.client, self.host}
            self.close()
            self._go_away(code)

    def _count_waste(self) -> None:
        now = time.monotonic()
        earned = (now - self._waste_counted_at) * _WASTE_A_SECOND
        self._waste_left = min(self._waste_left + earned, WASTE_AT_ONCE) - 1
        self._waste_counted_at = now
        if self._waste_left < 0:
            raise ViolationError(ErrorCodes.ENHANCE_YOUR_CALM)

    def _end_if_over(self, stream: Stream) -> None:
        if not stream.is_over():
            return
        if stream.is_still_uploading():
            self._lingering.setdefault(stream, time.monotonic() + LINGER_SECONDS)
        else:
            self._end(stream)

    def _end(self, stream: Stream) -> None:
        stream.tell_client_the_end()
        self._forget(stream)

    def _forget(self, stream: Stream) -> None:
        stream.close()
        self._lingering.pop(stream, None)
        for side in (stream.client, stream.host):
            self._streams[side.endpoint].pop(side.id, None)
            self._due[side.endpoint].pop(stream, None)

    def _record(self, reason: Reason) -> None:
        self._route.record(str(self._route.host), self._route.port, reason)
