"""Relays HTTP/1.1 between a client and its host, with one task for each direction.

Each piece is written before the next is read, so memory is bounded. Only a short reply with a
Content-Length is read whole, because masking an echo changes that length. The two directions are
independent, as `Expect: 100-continue` and early responses require.
"""

import asyncio
import contextlib
from collections.abc import AsyncIterator

import h11

from onggi_sidekick.broker.echoes import BodyMasker, Echoes, has_short_body
from onggi_sidekick.broker.headers import Headers
from onggi_sidekick.broker.replacer import ForbiddenBytesError, FrameMasker, mask
from onggi_sidekick.broker.requests import Requests
from onggi_sidekick.broker.tls import TlsStream
from onggi_sidekick.inspect.gate import MAX_HEAD_BYTES, RefusedError, http_opening
from onggi_sidekick.net import model_calls
from onggi_sidekick.net.route import Route
from onggi_sidekick.policy.decision import Reason
from onggi_sidekick.policy.hosts import host_and_port

_FRAMING = (b"content-length", b"transfer-encoding")


class Peer:
    def __init__(self, stream: TlsStream, role: type[h11.CLIENT] | type[h11.SERVER]) -> None:
        self.stream = stream
        self.http = h11.Connection(role, max_incomplete_event_size=MAX_HEAD_BYTES)

    async def receive(self) -> object:
        while (event := self.http.next_event()) is h11.NEED_DATA:
            self.http.receive_data(await self.stream.read())
        return event

    async def send(self, event: h11.Event) -> None:
        await self.stream.write(self.http.send(event) or b"")


class HttpExchange:
    def __init__(self, route: Route, client: Peer, upstream: Peer) -> None:
        self._passage, self._client, self._upstream = route, client, upstream
        self._method = b""
        self._checks, self._echoes = Requests(route), Echoes()
        self._trailers: Headers = []
        self._halves_done = 0
        self._upstream_open = True
        self._resumed = asyncio.Event()

    def _in_request(self) -> bool | None:
        return (
            None if self._client.http.their_state is h11.SWITCHED_PROTOCOL else bool(self._method)
        )

    async def run(self) -> None:
        """Returns when the connection ends cleanly.

        On failure it raises RefusedError if the client can still be sent a response, and otherwise
        OSError.
        """
        model_calls.follow(self._in_request)
        directions = [asyncio.create_task(each) for each in (self._requests(), self._responses())]
        try:
            done, _ = await asyncio.wait(directions, return_when=asyncio.FIRST_COMPLETED)
            done.pop().result()
        except ForbiddenBytesError:
            if self._client.http.our_state is h11.SEND_RESPONSE:
                raise RefusedError(Reason.SECRET_IN_DOWNLOAD, http_opening(self._method)) from None
            route = self._passage
            route.record(str(route.host), route.port, Reason.SECRET_IN_DOWNLOAD)
            raise ConnectionResetError from None
        except ConnectionError:
            # A host that responds early may reset the rest of the upload. That is no error if the
            # client already has the whole response.
            if self._client.http.our_state not in (h11.DONE, h11.MUST_CLOSE):
                raise
        finally:
            for direction in directions:
                direction.cancel()
            await asyncio.gather(*directions, return_exceptions=True)

    async def _requests(self) -> None:
        try:
            while self._client.http.their_state is not h11.SWITCHED_PROTOCOL:
                match event := await self._client.receive():
                    case h11.Request():
                        await self._send_up(self._rewritten(event))
                    case h11.Data():
                        await self._send_up(event)
                    case h11.EndOfMessage():
                        await self._send_up(event)
                        if not self._finish_half():
                            return
                    case h11.PAUSED:  # Wait until the response is complete.
                        self._resumed.clear()
                        await self._resumed.wait()
                    case _:
                        return
        except (h11.ProtocolError, ValueError):
            raise self._failure(Reason.MALFORMED_REQUEST, self._client) from None
        await self._upstream.stream.write(self._client.http.trailing_data[0])
        with contextlib.suppress(OSError):
            while data := await self._client.stream.read():
                await self._upstream.stream.write(data)

    async def _send_up(self, event: h11.Event) -> None:
        data = self._upstream.http.send(event) or b""
        if self._upstream_open:
            try:
                await self._upstream.stream.write(data)
            except OSError:  # The host may have responded early, and the client should get that.
                self._upstream_open = False

    def _rewritten(self, request: h11.Request) -> h11.Request:
        host, port = self._passage.host, self._passage.port
        self._method, named = request.method, dict(request.headers)
        hosts = [text for name, text in request.headers if name == b"host"]
        if not request.http_version.startswith(b"1."):
            raise ValueError("HTTP/2 was not agreed in the TLS handshake")
        self._checks.check_host(request.method, request.target, hosts)
        if all(name in named for name in _FRAMING):
            raise ValueError("a body whose end is in doubt could hide a second request")
        headers = request.headers.raw_items()
        if named.get(b"upgrade", b"").lower() != b"websocket":
            # After an upgrade to another protocol, such as h2c, we could not check requests.
            headers = [header for header in headers if header[0].lower() != b"upgrade"]
        if not hosts:
            headers.append((b"Host", host_and_port(host, port).removesuffix(":443").encode()))
        headers, self._echoes = self._checks.with_secrets(headers)
        return h11.Request(method=request.method, target=request.target, headers=headers)

    async def _responses(self) -> None:
        try:
            while self._upstream.http.their_state is not h11.SWITCHED_PROTOCOL:
                match event := await self._upstream.receive():
                    case _ if self._upstream.http.our_state is h11.IDLE:
                        return  # The host timed out an idle connection, perhaps with a 408.
                    case h11.InformationalResponse():
                        if self._client.http.their_http_version != b"1.0":
                            await self._client.send(self._masked_head(event))
                    case h11.Response():
                        await self._pass_response(event)
                        if not self._finish_half():
                            return
                    case _:
                        return
        except h11.ProtocolError:
            raise self._failure(Reason.UPSTREAM_PROTOCOL, self._upstream) from None
        self._resumed.set()
        frames = FrameMasker(self._echoes.in_answers, self._echoes.in_downloads)
        await self._client.stream.write(frames.feed(self._upstream.http.trailing_data[0]))
        while data := await self._upstream.stream.read():
            await self._client.stream.write(frames.feed(data))

    async def _pass_response(self, head: h11.Response) -> None:
        response = self._method, head.status_code, list(head.headers)
        masker = self._echoes.for_body(*response)
        if has_short_body(*response):
            body = b"".join([part async for part in self._body(masker)])
            await self._client.send(self._masked_head(head, len(body)))
            await self._client.send(h11.Data(body))
        else:
            await self._client.send(self._masked_head(head))
            async for part in self._body(masker):
                await self._client.send(h11.Data(part))
        takes_trailers = self._client.http.their_http_version != b"1.0"
        trailers = self._echoes.restored(self._trailers) if takes_trailers else []
        await self._client.send(h11.EndOfMessage(headers=trailers))

    async def _body(self, masker: BodyMasker) -> AsyncIterator[bytes]:
        while isinstance(event := await self._upstream.receive(), h11.Data):
            if shown := masker.feed(bytes(event.data)):
                yield shown
        assert isinstance(event, h11.EndOfMessage)
        self._trailers = event.headers.raw_items()
        if rest := masker.flush():
            yield rest

    def _masked_head(
        self, head: h11.Response | h11.InformationalResponse, length: int | None = None
    ) -> h11.Event:
        headers: Headers = []
        for name, text in head.headers.raw_items():
            if name.lower() not in _FRAMING:
                headers += self._echoes.restored([(name, text)])
            else:
                headers.append((name, text if length is None else b"%d" % length))
        if head.http_version == b"1.0":
            headers.append((b"Connection", b"close"))
        reason = mask(head.reason, self._echoes.in_errors)
        return type(head)(status_code=head.status_code, headers=headers, reason=reason)

    def _finish_half(self) -> bool:
        """Records that a request or a response ended. Returns whether the connection stays open."""
        self._halves_done += 1
        both = (self._client.http, self._upstream.http)
        if self._halves_done < 2:
            return True
        states = {state for http in both for state in http.states.values()}
        if states != {h11.DONE} or self._upstream.http.trailing_data[0]:
            return False
        for http in both:
            http.start_next_cycle()
        self._halves_done, self._method = 0, b""
        self._resumed.set()
        return True

    def _failure(self, reason: Reason, culprit: Peer) -> Exception:
        """Returns the error to raise in place of h11's own, which may quote a secret header."""
        unanswered = self._client.http.our_state in (h11.IDLE, h11.SEND_RESPONSE)
        # A hang-up is passed on as a reset, so that clients retry.
        hung_up = culprit.http.trailing_data[1]
        if unanswered and not hung_up:
            return RefusedError(reason, http_opening(self._method))
        return ConnectionResetError()
