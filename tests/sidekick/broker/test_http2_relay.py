"""The HTTP/2 relay, frame by frame and in memory."""

import base64
from types import SimpleNamespace

import pytest
from h2.errors import ErrorCodes
from h2.events import (
    ConnectionTerminated,
    InformationalResponseReceived,
    PingAckReceived,
    PingReceived,
    RequestReceived,
    StreamEnded,
    TrailersReceived,
)
from h2.settings import SettingCodes
from hpack import NeverIndexedHeaderTuple
from hyperframe.frame import ContinuationFrame, GoAwayFrame, HeadersFrame, PingFrame, SettingsFrame

from onggi_sidekick.broker.http2 import flow, relay
from onggi_sidekick.broker.http2.budget import Budget
from onggi_sidekick.broker.http2.flow import FIRST_WINDOW
from tests.sidekick.broker.http2_peers import (
    BEARER,
    GRPC,
    PLACEHOLDER,
    VALUE,
    Link,
    message,
    request_head,
)

STARS = b"*" * len(VALUE)
FILE = {b"content-type": b"application/zip"}


@pytest.fixture
def clock(monkeypatch):
    """It stands still, so that no ration or window depends on how busy the machine is."""
    clock = SimpleNamespace(now=1.0, monotonic=lambda: clock.now)
    for module in (flow, relay):
        monkeypatch.setattr(module, "time", clock)
    monkeypatch.setattr("onggi_sidekick.broker.http2.stream.time", clock)
    return clock


@pytest.fixture
def link(clock):
    link = Link()
    yield link
    link.relay.close()
    assert link.budget == Budget()


def sized(body):
    return {b"content-length": b"%d" % len(body)}


def trailers(peer, stream):
    [event] = peer.events(TrailersReceived, stream)
    return dict(event.headers)


def test_over_http2_a_value_goes_only_in_headers_and_in_no_table(link):
    headers = {
        b":path": b"/" + PLACEHOLDER,
        b"x-key": PLACEHOLDER,
        b"grpc-accept-encoding": b"gzip",
    }
    stream = link.ask(headers, b"POST", ends=False)
    link.client.send_data(stream, PLACEHOLDER)
    link.client.send_headers(stream, [(b"x-late", PLACEHOLDER)], end_stream=True)
    link.settle()
    head = link.host.head(stream)
    assert (head[b"x-key"], head[b":path"]) == (VALUE, b"/" + PLACEHOLDER)
    assert head[b"accept-encoding"] == head[b"grpc-accept-encoding"] == b"identity"
    assert link.host.bodies[stream] == trailers(link.host, stream)[b"x-late"] == PLACEHOLDER
    [request] = link.host.events(RequestReceived)
    assert [type(each) for each in request.headers if VALUE in each] == [NeverIndexedHeaderTuple]


@pytest.mark.parametrize(
    ("headers", "reason"),
    [
        ({b":authority": b"b.test"}, "host-mismatch"),
        ({b":authority": b"a.test:444"}, "host-mismatch"),
        ({b":authority": b"a.test@b.test"}, "host-mismatch"),
        ({b":path": b"https://b.test/"}, "host-mismatch"),
        ({b":method": b"CONNECT", b":protocol": b"websocket"}, "host-mismatch"),
        ({b":path": b"/ HTTP/1.1"}, "malformed-request"),
        ({b":method": b"GET https://b.test/"}, "malformed-request"),
        ({b":scheme": b"http"}, "malformed-request"),
        ({b"content-length": b"5"}, "malformed-request"),
    ],
)
def test_a_stream_for_another_host_is_refused_and_the_next_is_served(link, headers, reason):
    refused = link.ask(headers | BEARER)
    assert link.client.head(refused)[b":status"] == b"403"
    assert f"({reason})".encode() in link.client.bodies[refused]
    assert (link.log, link.host.events(RequestReceived)) == ([reason], [])
    served = link.ask()
    link.answer(1, {}, b"hello")
    assert link.client.bodies[served] == b"hello"


def test_a_host_header_is_checked_with_or_without_an_authority(link):
    head = [each for each in request_head({b"host": b"b.test"}) if each[0] != b":authority"]
    link.client.send_headers(1, head, end_stream=True)
    link.ask({b"host": b"b.test"})
    assert link.log == ["host-mismatch", "malformed-request"]
    assert link.host.events(RequestReceived) == []


def test_trailers_cannot_end_a_body_early(link):
    stream = link.ask({b"content-length": b"9"}, b"POST", ends=False)
    link.client.send_headers(stream, [(b"x", b"y")], end_stream=True)
    link.settle()
    assert (link.log, link.host.resets()) == (["malformed-request"], {stream: ErrorCodes.CANCEL})


def test_a_body_cannot_outrun_its_length(link):
    stream = link.ask({b"content-length": b"1"}, b"POST", ends=False)
    link.client.send_data(stream, b"GET /")
    link.settle()
    assert (link.log, link.host.bodies) == (["malformed-request"], {})


def test_an_answered_upload_may_stop_short_and_is_reset_if_it_runs_on(link, clock):
    stopping, endless = (link.ask({b"content-length": b"9" * 9}, b"PUT", False) for _ in range(2))
    for stream in (stopping, endless):
        link.answer(stream, {}, b"no", status=b"413")
        link.host.reset_stream(stream)
    link.settle()
    link.client.send_data(stopping, b"enough", end_stream=True)
    for _ in range(3):
        assert link.client.fill(endless)
        link.settle()
    assert (link.client.resets(), len(link.client.events(PingReceived))) == ({}, 1)
    clock.now += relay.LINGER_SECONDS
    link.settle()
    assert (link.client.resets(), link.log) == ({endless: ErrorCodes.NO_ERROR}, [])
    assert link.budget == Budget()


def test_rotation_and_deletion_reach_the_next_stream(link):
    for value in (VALUE, b"rotated", None):
        link.value = value
        stream = link.ask()
        assert link.host.head(stream)[b"authorization"] == b"Bearer " + (link.value or PLACEHOLDER)
    for stream in (5, 3, 1):
        link.answer(stream, {}, VALUE)
        assert link.client.bodies[stream] == PLACEHOLDER


def test_an_echo_is_masked_in_every_part_and_across_interleaved_frames(link):
    first, second = link.ask(), link.ask()
    link.host.send_headers(first, [(b":status", b"103"), (b"link", VALUE)])
    link.answer(first, {b"x-echo": VALUE, VALUE: b"1"}, b"data: " + VALUE[:9], ends=False)
    assert link.client.bodies[first] == b"data: "
    link.answer(second, sized(VALUE), VALUE[:3], VALUE[3:])
    link.host.send_data(first, VALUE[9:] + b" sk-")
    link.host.send_headers(first, [(b"x-late", VALUE)], end_stream=True)
    link.settle()
    assert link.client.bodies == {first: b"data: %b sk-" % PLACEHOLDER, second: PLACEHOLDER}
    assert link.client.head(second)[b"content-length"] == b"%d" % len(PLACEHOLDER)
    assert link.client.head(first)[b"x-echo"] == PLACEHOLDER
    assert trailers(link.client, first) == {b"x-late": PLACEHOLDER}
    assert link.client.events(InformationalResponseReceived)
    assert VALUE not in link.client.wire


def test_each_stream_looks_for_what_its_own_request_carried():
    link = Link(value=b"Tr0ub4dor&3")
    carrying, plain = link.ask(), link.ask({})
    for stream in (carrying, plain):
        link.answer(stream, {}, link.value)
    assert link.client.bodies == {carrying: PLACEHOLDER, plain: link.value}


def test_over_http2_a_download_that_holds_a_secret_stops_only_its_own_stream(link):
    short, long, clean = link.ask(), link.ask(), link.ask()
    link.answer(short, FILE | sized(VALUE), VALUE)
    link.answer(long, FILE, b"start", VALUE[:9], VALUE[9:], ends=False)
    link.answer(clean, FILE, b"ends in ", VALUE[:9])
    assert link.client.head(short)[b":status"] == b"502"
    assert link.client.bodies[long] == b"start"
    assert link.client.resets() == {long: ErrorCodes.INTERNAL_ERROR}
    assert link.host.resets() == {long: ErrorCodes.CANCEL}
    assert link.client.bodies[clean] == b"ends in " + VALUE[:9]
    assert link.log == ["secret-in-download"] * 2


def test_grpc_messages_keep_their_lengths_and_none_waits_for_the_next(link):
    stream = link.ask(GRPC | BEARER, b"POST", ends=False)
    sent = message(b"\n\x18" + VALUE + b"sk-") + message(b"") + message(b"packed sk-", flags=1)
    link.answer(stream, GRPC, *(bytes([each]) for each in sent), ends=False)
    assert link.client.bodies[stream] == sent.replace(VALUE, STARS)
    details = base64.b64encode(b"\x08\x10\x12" + VALUE + b"!").rstrip(b"=")
    ending = {b"grpc-message": b"bad " + VALUE, b"grpc-status-details-bin": details}
    link.host.send_headers(stream, ending.items(), end_stream=True)
    link.settle()
    shown = trailers(link.client, stream)
    assert shown[b"grpc-message"] == b"bad " + PLACEHOLDER
    assert base64.b64decode(shown[b"grpc-status-details-bin"] + b"==") == b"\x08\x10\x12%b!" % STARS


@pytest.mark.parametrize(
    "body", [message(VALUE, flags=1), b"\0\0\x10\0\0" + VALUE, VALUE], ids=["packed", "big", "bare"]
)
def test_a_grpc_message_that_is_a_download_is_stopped_and_not_altered(link, body):
    link.answer(stream := link.ask(GRPC | BEARER, b"POST"), GRPC, body)
    assert (link.client.bodies[stream], link.log) == (b"", ["secret-in-download"])
    assert link.client.resets() == {stream: ErrorCodes.INTERNAL_ERROR}


def test_a_short_value_is_masked_in_a_grpc_error_and_in_its_header_alone():
    link = Link(value=b"postgres")
    stream = link.ask(GRPC | {b"x-key": PLACEHOLDER}, b"POST")
    body = message(b'{"x-key":"postgres","db":"postgres"}')
    link.answer(stream, GRPC, body, trailers={b"grpc-message": b"no postgres"})
    assert link.client.bodies[stream] == message(b'{"x-key":"********","db":"postgres"}')
    assert trailers(link.client, stream) == {b"grpc-message": b"no " + PLACEHOLDER}


@pytest.mark.parametrize("upward", [True, False])
def test_a_stalled_stream_holds_one_window_and_stops_no_other(link, upward):
    sender, receiver = (link.client, link.host) if upward else (link.host, link.client)
    receiver.increment_flow_control_window(2**30)
    stalled, moving = (link.ask(method=b"PUT", ends=False) for _ in range(2))
    for stream in (stalled, moving):
        link.answer(stream, FILE, ends=False)
    receiver.increment_flow_control_window(2**29, moving)
    sent = dict.fromkeys((stalled, moving), 0)
    for _ in range(9):
        for stream in sent:
            sent[stream] += sender.fill(stream)
        link.settle()
    assert len(receiver.bodies[stalled]) == FIRST_WINDOW
    assert sent[stalled] <= 3 * FIRST_WINDOW
    assert len(receiver.bodies[moving]) == sent[moving] > 100 * FIRST_WINDOW
    assert sender.local_flow_control_window(moving) <= 64 * FIRST_WINDOW
    receiver.update_settings({SettingCodes.INITIAL_WINDOW_SIZE: 2**20})
    link.settle()
    assert len(receiver.bodies[stalled]) == sent[stalled]


def test_connections_share_one_budget_and_work_without_spare_memory():
    budget = Budget(streams=2, spare_bytes=0)
    one, other = Link(budget), Link(budget)
    page, file = one.ask(), one.ask()
    assert (other.ask(), other.client.resets()) == (1, {1: ErrorCodes.REFUSED_STREAM})
    assert other.log == ["too-many-connections"]
    one.answer(page, sized(VALUE), VALUE)
    one.answer(file, FILE | sized(b"zip"), b"zip")
    assert one.client.bodies == {page: PLACEHOLDER, file: b"zip"}
    assert b"content-length" not in one.client.head(page)
    assert one.client.head(file)[b"content-length"] == b"3"
    assert budget == Budget(streams=2, spare_bytes=0)


def test_the_hosts_limit_on_streams_reaches_the_client(link):
    assert link.client.remote_settings.max_concurrent_streams == 100
    link.host.update_settings({SettingCodes.MAX_CONCURRENT_STREAMS: 1})
    link.feed(link.relay.host, link.host.data_to_send())
    for stream in (1, 3):  # The client has yet to hear.
        link.client.send_headers(stream, request_head(), end_stream=True)
    link.settle()
    assert link.client.resets() == {3: ErrorCodes.REFUSED_STREAM}
    assert link.client.remote_settings.max_concurrent_streams == 1


def test_resets_cross_and_an_early_response_arrives_before_its_reset(link, clock):
    cancelled, failed, early = (link.ask(method=b"PUT", ends=False) for _ in range(3))
    link.client.reset_stream(cancelled, ErrorCodes.CANCEL)
    link.host.reset_stream(failed, ErrorCodes.HTTP_1_1_REQUIRED)
    link.client.update_settings({SettingCodes.INITIAL_WINDOW_SIZE: 0})
    link.answer(early, {}, b"too large", status=b"413")
    link.host.reset_stream(early)
    link.settle()
    assert link.host.resets() == {cancelled: ErrorCodes.CANCEL}
    assert link.client.resets() == {failed: ErrorCodes.HTTP_1_1_REQUIRED}
    link.client.increment_flow_control_window(99, early)
    link.settle()
    assert link.client.bodies[early] == b"too large"
    assert link.client.events(StreamEnded, early)
    clock.now += relay.LINGER_SECONDS
    link.settle()
    assert link.client.resets()[early] == ErrorCodes.NO_ERROR


def test_a_goaway_lets_begun_streams_finish_and_quotes_nothing(link):
    begun, unseen = link.ask(), link.ask()
    link.feed(link.relay.host, GoAwayFrame(0, begun, additional_data=VALUE).serialize())
    # h2 would stop at the GOAWAY, so the test's client is not shown it.
    farewell, output = GoAwayFrame(0, unseen).serialize(), link.relay.output(link.relay.client)
    assert output.startswith(farewell)
    link.client.hear(output.removeprefix(farewell))
    late = link.ask()
    assert link.client.resets() == dict.fromkeys((unseen, late), ErrorCodes.REFUSED_STREAM)
    assert not link.relay.is_over()
    link.answer(begun, {}, b"done")
    assert (link.client.bodies[begun], link.relay.is_over()) == (b"done", True)
    assert VALUE not in link.client.wire


def test_a_broken_http2_answer_is_not_quoted_and_a_cut_one_does_not_look_whole(link):
    garbled, cut, open_ended = link.ask(), link.ask(), link.ask()
    link.answer(garbled, {}, status=VALUE)
    link.answer(cut, {b"content-length": b"9"}, b"ab", trailers={b"x": b"y"})
    assert [link.client.head(each)[b":status"] for each in (garbled, cut)] == [b"502"] * 2
    link.answer(open_ended, {}, VALUE[:9], ends=False)
    link.host.send_headers(link.ask(), [(b":status", b"200"), (b"content-length", VALUE)])
    link.settle()
    assert (link.log, link.relay.is_over()) == (["upstream-protocol"] * 3, True)
    assert not link.client.events(StreamEnded, open_ended)
    assert VALUE[:9] not in link.client.wire


def test_only_calls_count_as_use_and_pings_are_answered(link, clock):
    stream = link.ask()
    link.answer(stream, {}, b"token", ends=False)
    assert link.relay.idle_seconds() is None
    link.host.end_stream(stream)
    talk = link.ask(GRPC, b"POST", ends=False)
    assert link.relay.idle_seconds() is None
    clock.now += 1
    link.answer(talk, GRPC, message(b"your turn"), ends=False)
    clock.now += 1000
    for peer in (link.client, link.host):
        peer.ping(b"12345678")
        link.settle()
        assert len(peer.events(PingAckReceived)) == 1
    assert link.relay.idle_seconds() == 1000
    link.client.send_data(talk, message(b"a question"))
    link.settle()
    assert link.relay.idle_seconds() is None


def rapid_resets(client):
    for stream in range(1, 2 * relay.WASTE_AT_ONCE + 2, 2):
        client.send_headers(stream, request_head({}))
        client.reset_stream(stream)
    return client.data_to_send()


def continuations(size, count):
    first = HeadersFrame(1, bytes(size)).serialize()
    return lambda _: first + ContinuationFrame(1, bytes(size)).serialize() * count


def header_bomb(client):
    client.send_headers(1, request_head() + [(b"x", b"y" * 3000)] * 1000)
    return client.data_to_send()


@pytest.mark.parametrize(
    ("flood", "code"),
    [
        (rapid_resets, ErrorCodes.ENHANCE_YOUR_CALM),
        (continuations(2**14, 8), ErrorCodes.ENHANCE_YOUR_CALM),
        (continuations(0, 100), ErrorCodes.PROTOCOL_ERROR),
        (header_bomb, ErrorCodes.ENHANCE_YOUR_CALM),
        (lambda _: b"\xff\xff\xff\0\0\0\0\0\1", ErrorCodes.FRAME_SIZE_ERROR),
        (lambda _: SettingsFrame().serialize() * 3000, ErrorCodes.ENHANCE_YOUR_CALM),
        (
            lambda _: SettingsFrame(0, dict.fromkeys(range(99, 199), 1)).serialize() * 2,
            ErrorCodes.ENHANCE_YOUR_CALM,
        ),
    ],
    ids=["resets", "long head", "empty frames", "bomb", "long frame", "settings", "odd settings"],
)
def test_a_flood_of_frames_ends_its_connection(link, flood, code):
    link.feed(link.relay.client, flood(link.client))
    link.client.hear(link.relay.output(link.relay.client))
    assert [each.error_code for each in link.client.events(ConnectionTerminated)] == [code]
    assert (link.log, link.relay.is_over()) == (["malformed-request"], True)


def test_a_client_that_does_not_read_is_not_read(link):
    link.feed(link.relay.client, PingFrame().serialize() * 31_000)
    assert not link.relay.has_room_for(link.relay.client)
    link.relay.output(link.relay.client)
    assert link.relay.has_room_for(link.relay.client)


def test_a_clients_header_table_may_shrink_ours_but_not_grow_it(link):
    for size, expected in ((2**30, 4096), (0, 0), (4096, 0)):
        link.client.update_settings({SettingCodes.HEADER_TABLE_SIZE: size})
        link.answer(stream := link.ask(), {b"x": b"y"})
        assert link.client.head(stream)[b"x"] == b"y"
        assert link.relay.client.http.encoder.header_table_size == expected
