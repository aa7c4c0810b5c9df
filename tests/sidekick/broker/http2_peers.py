"""A client and a host that speak HTTP/2 through a relay in memory, so no test waits on a socket."""

import collections

from h2.config import H2Configuration
from h2.connection import H2Connection
from h2.events import DataReceived, RequestReceived, ResponseReceived, StreamReset

from onggi_sidekick.broker.http2.budget import Budget
from onggi_sidekick.broker.http2.relay import Relay
from onggi_sidekick.net.route import Route
from onggi_sidekick.policy.secrets import Credentials, Secret

HOST = "a.test"
VALUE, PLACEHOLDER = b"sk-real-0123456789abcdef", b"onggi_placeholder_" + b"a" * 32
BEARER = {b"authorization": b"Bearer " + PLACEHOLDER}
GRPC = {b"content-type": b"application/grpc"}


def request_head(headers=BEARER, method=b"GET"):
    pseudo = {b":method": method, b":scheme": b"https", b":authority": b"a.test", b":path": b"/"}
    return list((pseudo | headers).items())


def message(payload, flags=0):
    return bytes([flags]) + len(payload).to_bytes(4) + payload


class Peer(H2Connection):
    """It sends whatever it is told to, and gives no credit unless it is told to."""

    def __init__(self, client_side):
        lax = {"validate_outbound_headers": False, "normalize_outbound_headers": False}
        super().__init__(H2Configuration(client_side, **lax))
        self.heard, self.wire = [], b""
        self.bodies = collections.defaultdict(bytearray)
        self.initiate_connection()

    def hear(self, data):
        self.wire = self.wire[-(2**16) :] + data
        for event in self.receive_data(data):
            if isinstance(event, DataReceived):
                self.bodies[event.stream_id] += event.data
            else:
                self.heard.append(event)

    def events(self, kind, stream=None):
        found = [each for each in self.heard if isinstance(each, kind)]
        return [each for each in found if stream is None or each.stream_id == stream]

    def head(self, stream):
        [event] = self.events(RequestReceived | ResponseReceived, stream)
        return dict(event.headers)

    def resets(self):
        return {each.stream_id: each.error_code for each in self.events(StreamReset)}

    def fill(self, stream):
        """Sends as much as the windows allow, and returns how much that was."""
        room = self.local_flow_control_window(stream)
        for start in range(0, room, 2**14):
            self.send_data(stream, bytes(min(room - start, 2**14)))
        return room


class Link:
    def __init__(self, budget=None, value=VALUE):
        self.value, self.log, self.budget = value, [], budget or Budget()
        route = Route(HOST, 443, self._credentials, lambda *entry: self.log.append(entry[2]))
        self.relay = Relay(route, self.budget)
        self.client, self.host = Peer(True), Peer(False)
        self.settle()

    def _credentials(self):
        secret = Secret(PLACEHOLDER, self.value, frozenset([(HOST, 443)]))
        return Credentials((secret,) if self.value else ())

    def feed(self, endpoint, data):
        endpoint.receive(data)
        while self.relay.step(endpoint):
            pass

    def settle(self):
        ends = ((self.client, self.relay.client), (self.host, self.relay.host))
        moved = True
        while moved:
            moved = False
            for peer, endpoint in ends:
                self.feed(endpoint, sent := peer.data_to_send())
                if output := self.relay.output(endpoint):
                    peer.hear(output)
                moved |= bool(sent or output)

    def ask(self, headers=BEARER, method=b"GET", ends=True):
        stream = self.client.get_next_available_stream_id()
        self.client.send_headers(stream, request_head(headers, method), end_stream=ends)
        self.settle()
        return stream

    def answer(self, stream, headers, *parts, status=b"200", trailers=None, ends=True):
        self.host.send_headers(stream, [(b":status", status), *headers.items()])
        for part in parts:
            self.host.send_data(stream, part)
        if trailers:
            self.host.send_headers(stream, trailers.items(), end_stream=True)
        elif ends:
            self.host.end_stream(stream)
        self.settle()
