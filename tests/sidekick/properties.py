"""What must hold of our parsers for any bytes. Hypothesis and scripts/fuzz.py both drive these."""

import asyncio
import base64
import contextlib
import functools
import ssl

import dns.message
import dns.rcode
import h11
from h2.events import RequestReceived
from h2.exceptions import ProtocolError
from websockets.frames import Frame, Opcode

from onggi_common.channel import framing
from onggi_schema.egress_rules import RuleError, parse_rule
from onggi_sidekick.broker.echoes import Echoes
from onggi_sidekick.broker.grpc import MessageMasker
from onggi_sidekick.broker.headers import swap
from onggi_sidekick.broker.http2.budget import Budget
from onggi_sidekick.broker.replacer import ForbiddenBytesError, FrameMasker, Masker, mask
from onggi_sidekick.capture.dns_answers import RecordQuery, answer_query
from onggi_sidekick.inspect.client_hello import HelloReader
from onggi_sidekick.inspect.gate import Gate, RefusedError
from onggi_sidekick.net.explanations import reply_to
from onggi_sidekick.policy.decision import Reason
from onggi_sidekick.policy.secrets import Secret
from tests.sidekick.broker import http2_peers
from tests.sidekick.broker.http2_peers import Link, Peer, message, request_head

HOST = "a.test"
_SECRET = Secret(b"onggi_placeholder_" + b"a" * 32, b"real-value", frozenset())


def hello_for(name):
    outgoing = ssl.MemoryBIO()
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    context.set_alpn_protocols(["h2", "http/1.1"])
    with contextlib.suppress(ssl.SSLWantReadError):
        context.wrap_bio(ssl.MemoryBIO(), outgoing, server_hostname=name).do_handshake()
    return outgoing.read()


def pieces(data, size):
    return [data[start : start + size] for start in range(0, len(data), size)]


def in_records(hello, size):
    parts = pieces(hello[5:], size)
    return b"".join(hello[:3] + len(part).to_bytes(2) + part for part in parts)


def through_gate(data, size):
    """What got through, and the reason why the rest did not."""
    gate, passed = Gate(HOST, 80), b""
    try:
        for piece in pieces(data, size):
            passed += gate.admit(piece)
    except RefusedError as refusal:
        return passed, refusal.reason
    return passed, None


def _gate_ignores_packet_boundaries(data):
    whole, reason = through_gate(data, len(data) or 1)
    passed, reason_in_pieces = through_gate(data, len(data) % 7 + 1 + len(data) // 32)
    assert reason == reason_in_pieces
    assert data.startswith(whole)
    assert data.startswith(passed)
    return passed


def client_hello(data):
    with contextlib.suppress(ValueError):
        if (reader := HelloReader()).names(data) is not None:
            assert all(len(each) < 256 for each in reader.protocols())
    _gate_ignores_packet_boundaries(data)


def http(data):
    """In whatever gets through, h11 finds no request for another host."""
    reply_to(data, HOST, 80, Reason.NOT_LISTED)
    server = h11.Connection(h11.SERVER)
    server.receive_data(_gate_ignores_packet_boundaries(data))
    with contextlib.suppress(h11.RemoteProtocolError):
        while isinstance(event := server.next_event(), h11.Event):
            if isinstance(event, h11.Request):
                host = dict(event.headers).get(b"host", b"a.test")
                assert host.lower().partition(b":")[0].removesuffix(b".") == b"a.test"
            elif isinstance(event, h11.EndOfMessage):
                rest = server.trailing_data[0]
                server = h11.Connection(h11.SERVER)
                if not rest:
                    return
                server.receive_data(rest)
            elif isinstance(event, h11.ConnectionClosed):
                return


def masking(data):
    """The first line is the secret. However it is cut, the result is that of a plain search."""
    secret, _, text = data.partition(b"\n")
    if not secret:
        return
    hidden, expected, covered = {secret: b"<placeholder>"}, b"", 0
    for start in range(len(text)):
        if text.startswith(secret, start):
            expected, covered = expected + hidden[secret], start + len(secret)
        elif start >= covered:
            expected += text[start : start + 1]
    masker = Masker(hidden)
    shown = b"".join(map(masker.feed, pieces(text, len(data) % 7 + 1))) + masker.flush()
    assert shown == expected
    before, after = (Frame(Opcode.TEXT, each).serialize(mask=False) for each in (text, expected))
    assert b"".join(map(FrameMasker(hidden, {}).feed, pieces(before * 2, 3))) == after * 2
    with contextlib.suppress(ForbiddenBytesError):
        assert mask(text, hidden, exact=True) == text
        assert secret not in text
        FrameMasker(hidden, hidden).feed(text)


def swapping(data):
    """Nothing changes in a header that has no placeholder, and an echo of one is restored."""
    headers = [(b"Authorization", data.strip(b" \t"))]
    swapped, swaps = swap(headers, [_SECRET])
    assert _SECRET.placeholder not in swapped[0][1]
    assert (swapped == headers) == (not swaps)
    assert not swaps or swaps[0].is_basic or _SECRET.placeholder in data
    echoes = Echoes()
    echoes.expect([_SECRET], swaps)
    if swaps:
        assert echoes.restored(swapped[:1]) == headers
        encoded = base64.b64encode(data + _SECRET.value + data)
        assert mask(encoded, echoes.in_answers) != encoded


def grpc_messages(data):
    """However it is cut, a body keeps its length, and changes only where the value was."""
    hidden = {_SECRET.value: _SECRET.placeholder, b"value-real": _SECRET.placeholder}
    results = set()
    for size in (len(data) or 1, len(data) % 7 + 1):
        masker = MessageMasker(hidden, hidden)
        try:
            results.add(b"".join(map(masker.feed, pieces(data, size))) + masker.flush())
        except ForbiddenBytesError:
            results.add(None)
    [shown] = results
    if shown is not None:
        changes = [pair for pair in zip(data, shown, strict=True) if pair[0] != pair[1]]
        assert all(old in _SECRET.value and new == ord("*") for old, new in changes)


def http2_requests(data):
    """Whatever a client sends, the host is asked only for itself, and no memory stays borrowed."""
    link = Link()
    for piece in pieces(data, len(data) % 50 + 1):
        link.feed(link.relay.client, piece)
        assert http2_peers.VALUE not in link.relay.output(link.relay.client)
        link.host.hear(link.relay.output(link.relay.host))
    for request in link.host.events(RequestReceived):
        for name, text in request.headers:
            if name in (b":authority", b"host"):
                assert text.lower().partition(b":")[0].removesuffix(b".") == b"a.test"
            assert not (name.startswith(b":") and http2_peers.VALUE in text)
    link.relay.close()
    assert link.budget == Budget()


def http2_responses(data):
    """Whatever a host sends, the client finds no value in a head or in a plain body."""
    link = Link()
    link.ask(), link.ask(method=b"POST", ends=False)
    for piece in pieces(data, len(data) % 50 + 1):
        link.feed(link.relay.host, piece)
        output = link.relay.output(link.relay.client)
        with contextlib.suppress(ProtocolError):  # The client judges the host's headers.
            link.client.hear(output)
    link.relay.host_left()
    assert http2_peers.VALUE not in link.client.bodies[1]
    assert not any(
        http2_peers.VALUE in name + text
        for event in link.client.heard
        for name, text in getattr(event, "headers", ())
    )
    link.relay.close()
    assert link.budget == Budget()


def _plain(peer):
    """Turns Huffman coding off, so that damage to a header leaves it readable."""
    peer.encoder.encode = functools.partial(peer.encoder.encode, huffman=False)
    peer.clear_outbound_data_buffer()
    return peer


def _client_frames():
    client = _plain(Peer(True))
    client.send_headers(1, request_head(method=b"POST"))
    client.send_data(1, b"body", pad_length=2)
    client.send_headers(3, request_head({b":authority": b"b.test"}), end_stream=True)
    client.send_headers(5, request_head())
    client.increment_flow_control_window(9, 5)
    client.reset_stream(5)
    client.send_headers(1, [(b"x", b"y")], end_stream=True)
    return client.data_to_send()


def _host_frames():
    link, value = Link(), http2_peers.VALUE
    link.ask(), link.ask(method=b"POST", ends=False)
    host = _plain(link.host)
    host.send_headers(1, [(b":status", b"200"), (b"content-length", b"%d" % len(value))])
    host.send_headers(3, [(b":status", b"200"), *http2_peers.GRPC.items(), (b"x", value)])
    host.send_data(1, value[:9])
    host.send_data(3, message(value))
    host.send_data(1, value[9:], end_stream=True)
    host.send_headers(3, [(b"grpc-message", value)], end_stream=True)
    host.reset_stream(3)
    host.close_connection(additional_data=value)
    return host.data_to_send()


class _OneAddress:
    def address_for(self, name):
        return "198.18.1.1"


def dns_query(data):
    if isinstance(reply := answer_query(data, _OneAddress()), RecordQuery):
        reply = reply.reply(dns.rcode.REFUSED, [], tcp=False)
    if reply:
        assert dns.message.from_wire(reply).id == int.from_bytes(data[:2])


_loop = asyncio.new_event_loop()


def channel_frame(data):
    reader = asyncio.StreamReader(loop=_loop)
    reader.feed_data(data)
    reader.feed_eof()
    with contextlib.suppress(framing.FramingError):
        item = _loop.run_until_complete(framing.receive(reader))
        if isinstance(item, bytes):
            assert data.startswith(framing.encode(item))
        else:
            assert item is None or isinstance(item, dict)


def egress_rule(data):
    try:
        rule = parse_rule(data.decode(errors="replace"))
    except RuleError:
        return
    assert parse_rule(str(rule)) == rule


REQUESTS = (
    b"POST / HTTP/1.1\r\nHost: a.test\r\nContent-Length: 2\r\n\r\nhi"
    b"PUT http://a.test/ HTTP/1.1\r\nHost: A.test:80\r\nTransfer-Encoding: chunked\r\n\r\n"
    b"2;x\r\nhi\r\n0\r\nT: 1\r\n\r\n"
)
FOREIGN_REQUEST = b"GET / HTTP/1.1\r\nHost: b.test\r\n\r\n"

# Each property, with sound inputs to start mutating from.
SEEDS = {
    client_hello: [hello_for(HOST), in_records(hello_for("b.test"), 100)],
    http: [REQUESTS + FOREIGN_REQUEST, FOREIGN_REQUEST],
    masking: [b"abab\nxababab aba", b"real-value\nreal-value cmVhbC12YWx1ZQ=="],
    swapping: [_SECRET.placeholder, b"Basic " + base64.b64encode(b"me:" + _SECRET.placeholder)],
    grpc_messages: [message(b"real-value-real") + message(b"real-") + message(b"zip", flags=1)],
    http2_requests: [_client_frames()],
    http2_responses: [_host_frames()],
    dns_query: [
        dns.message.make_query(HOST, "A", id=1).to_wire(),
        dns.message.make_query(HOST, "SRV", id=1, payload=1232).to_wire(),
    ],
    channel_frame: [framing.encode(b"data"), framing.encode({"a": [1, {"b": None}]})],
    egress_rule: [b"*.a.test:443", b"192.0.2.0/24:80", b"[2001:db8::/32]:443"],
}
