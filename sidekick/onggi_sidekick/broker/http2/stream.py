"""One request and its response, from the client's stream to the host's and back."""

import time

from h2.errors import ErrorCodes
from h2.events import (
    DataReceived,
    Event,
    InformationalResponseReceived,
    ResponseReceived,
    StreamEnded,
    StreamReset,
    TrailersReceived,
)

from onggi_sidekick.broker.echoes import BodyMasker, Echoes, has_short_body, is_download
from onggi_sidekick.broker.headers import Headers
from onggi_sidekick.broker.http2 import heads
from onggi_sidekick.broker.http2.budget import Budget
from onggi_sidekick.broker.http2.endpoint import Endpoint
from onggi_sidekick.broker.http2.flow import Flow, Side
from onggi_sidekick.broker.http2.heads import Head
from onggi_sidekick.broker.replacer import ForbiddenBytesError, Masker
from onggi_sidekick.broker.requests import Requests
from onggi_sidekick.inspect.gate import RefusedError
from onggi_sidekick.net import model_calls
from onggi_sidekick.net.route import Route
from onggi_sidekick.policy.decision import Reason


class Stream:
    def __init__(self, route: Route, budget: Budget, client: Side, host: Endpoint) -> None:
        self.client, self.host = client, Side(host, 0)
        self.upload = Flow(client, self.host, budget)
        self.download = Flow(self.host, client, budget)
        self._route, self._budget = route, budget
        self._method, self._is_grpc = b"", False
        self._echoes = Echoes()
        self._masker: BodyMasker = Masker({})
        self._request_length: int | None = None
        self._request_trailers: Headers = []
        self._response_trailers: Headers = []
        self._answered = False  # Whether the client has been sent a final head.
        # A short reply is read whole, because masking an echo changes its length.
        self._held_head: Headers = []
        self._held_body, self._held_length = bytearray(), 0
        self._host_is_done = False
        self._reset_code: int | None = None  # The client gets this after what is queued for it.
        budget.streams -= 1

    def begin(
        self, request: Head, requests: Requests, failure: tuple[Reason, str] | None, *, ends: bool
    ) -> None:
        """Sends the request's head on. With `failure`, the client hears why there is no host."""
        self._method, self._is_grpc = request.pseudo[b":method"], heads.is_grpc(request)
        self.client.endpoint.ignore_length(self.client.id)
        if failure:
            self._answer(*failure)
            return
        try:
            self._request_length = request.length()
            if ends and self._request_length:
                raise ValueError("the body is missing")
            headers, self._echoes = heads.rewritten(request, requests)
        except RefusedError as refusal:
            self._refuse(refusal.reason)
        except ValueError:
            self._refuse(Reason.MALFORMED_REQUEST)
        else:
            endpoint = self.host.endpoint
            self.host = Side(endpoint, endpoint.http.get_next_available_stream_id())
            self.upload = Flow(self.client, self.host, self._budget)
            self.download = Flow(self.host, self.client, self._budget)
            self.upload.send_head(headers, ends=ends)
            self.upload.last_heard = time.monotonic()

    def from_client(self, event: Event) -> None:
        if isinstance(event, DataReceived) and event.stream_ended and self.download.finished:
            # curl 7.88 notices that its own frame closed the stream only when it next reads one.
            self.client.endpoint.http.ping(bytes(8))
        match event:
            case StreamReset():
                self.download.stop()
                self.leave_host(None, event.error_code)
            case DataReceived() if self.upload.finished:
                self.upload.discard(event.flow_controlled_length)
            case _ if self.upload.finished:
                pass
            case DataReceived():
                self.upload.count(event.data, event.flow_controlled_length)
                self.upload.queue += event.data
                if self._request_length is not None and self.upload.received > self._request_length:
                    self._refuse(Reason.MALFORMED_REQUEST)
            case TrailersReceived():
                self._request_trailers = list(event.headers)
            case StreamEnded():
                # A client may give up an upload that the host has already answered.
                is_whole = self._request_length in (None, self.upload.received)
                if is_whole or self._answered or self._held_head:
                    self.upload.trailers = self._request_trailers
                else:
                    self._refuse(Reason.MALFORMED_REQUEST)

    def from_host(self, event: Event) -> None:
        try:
            if not self._host_is_done:
                self._take_from_host(event)
        except ForbiddenBytesError:
            self._refuse(Reason.SECRET_IN_DOWNLOAD)
        except ValueError:
            self._refuse(Reason.UPSTREAM_PROTOCOL)

    def leave_host(self, client_code: int | None, host_code: int = ErrorCodes.CANCEL) -> None:
        """Ends the host's half. The client gets what is queued, and then a reset with its code."""
        if not self._host_is_done:
            self._host_is_done, self._reset_code = True, client_code
            self.host.reset(host_code)
            self.upload.stop()
            self.upload.discard(0)

    def is_over(self) -> bool:
        if self._host_is_done:
            is_ending = self.download.trailers is not None and not self.download.finished
            return not (self.download.queue or is_ending)
        return self.upload.finished and self.download.finished

    def is_still_uploading(self) -> bool:
        """Whether the client has its answer and has yet to stop. A gRPC client needs no time."""
        return self.download.finished and self.client.is_open() and not self._is_grpc

    def close(self) -> None:
        """Gives back what the stream had of the budget."""
        self.upload.stop()
        self.download.stop()
        self._budget.spare_bytes += self._held_length
        self._budget.streams += 1

    def tell_client_the_end(self) -> None:
        if self.download.finished:  # This asks a client that has its answer to stop uploading.
            self.client.reset(ErrorCodes.NO_ERROR)
        elif self._reset_code is not None:
            self.client.reset(self._reset_code)

    def is_open_call(self) -> bool:
        """A request that never ends is a conversation, which is judged as a WebSocket is."""
        now = time.monotonic()
        asked, answered = now - self.upload.last_heard, now - self.download.last_heard
        if self.download.finished:
            return False
        return self.upload.finished or model_calls.awaits_reply(asked, answered)

    def _take_from_host(self, event: Event) -> None:
        match event:
            case InformationalResponseReceived():
                self.download.send_head(self._masked(Head.of(list(event.headers))), ends=False)
            case ResponseReceived():
                self._take_head(Head.of(list(event.headers)), ends=bool(event.stream_ended))
            case DataReceived():
                self.download.count(event.data, event.flow_controlled_length)
                self._pass(self._masker.feed(event.data))
            case TrailersReceived():
                self._response_trailers = self._echoes.restored(Head.of(list(event.headers)).fields)
            case StreamEnded() if not self.download.finished:
                self._take_end()
            case StreamReset():
                self.leave_host(event.error_code)

    def _take_head(self, head: Head, *, ends: bool) -> None:
        status, length, headers = head.status(), head.length() or 0, self._masked(head)
        if status < 200:
            raise ValueError("an interim status is out of its place")
        self._masker = self._echoes.for_body(self._method, status, head.fields)
        self.download.last_heard = time.monotonic()
        if has_short_body(self._method, status, head.fields):
            unsized = [each for each in headers if each[0] != b"content-length"]
            if self._budget.borrow(length):
                self._held_head, self._held_length = unsized, length
                return
            if not is_download(self._method, status, head.fields):
                headers = unsized
        self._answered = True
        self.download.send_head(headers, ends=ends)

    def _take_end(self) -> None:
        self._pass(self._masker.flush())
        if self._held_head:
            if self.download.received != self._held_length:
                raise ValueError("the body was cut short")
            length = (b"content-length", b"%d" % len(self._held_body))
            self._answered = True
            self.download.send_head([*self._held_head, length], ends=False)
            self.download.queue = self._held_body
        self.download.trailers = self._response_trailers

    def _pass(self, data: bytes) -> None:
        (self._held_body if self._held_head else self.download.queue).extend(data)

    def _masked(self, head: Head) -> Headers:
        headers = [(b":status", b"%d" % head.status())]
        if (length := head.length()) is not None:
            headers.append((b"content-length", b"%d" % length))
        others = [each for each in head.fields if each[0] != b"content-length"]
        return headers + self._echoes.restored(others)

    def _refuse(self, reason: Reason) -> None:
        self._route.record(str(self._route.host), self._route.port, reason)
        if self._answered:  # Only a reset shows that what the client has is incomplete.
            self.leave_host(ErrorCodes.INTERNAL_ERROR)
        else:
            self._answer(reason, "")

    def _answer(self, reason: Reason, detail: str) -> None:
        self.leave_host(None)
        headers, body = heads.refusal(self._route, reason, detail, as_grpc=self._is_grpc)
        body = b"" if self._method == b"HEAD" else body
        self._answered = True
        self.download.send_head(headers, ends=not body)
        self.download.queue, self.download.trailers = bytearray(body), []
