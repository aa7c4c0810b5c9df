"""HTTP/2 and gRPC through a real sidekick, between curl, Node and gRPC's own library."""

import json
import random
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.sidekick.broker.test_broker import (
    CERTIFICATE,
    PLACEHOLDER,
    VALUE,
    ask,
    client,
    configure,
    dial,
)
from tests.sidekick.capture.test_connections import descriptors
from tests.sidekick.rig import read_all
from tests.support.http2_mock import Http2Mock
from tests.support.mocks import HttpsMock, make_certificate
from tests.support.tinyproxy import Tinyproxy
from tests.support.waiting import eventually

GRPC_PEERS = [sys.executable, Path(__file__).with_name("grpc_peers.py")]
LOGIN, REAL_LOGIN = f"Bearer {PLACEHOLDER}", f"Bearer {VALUE}"
ECHO = f"{LOGIN} {REAL_LOGIN.encode().hex()}"


@pytest.fixture
def site(rig, mock, tmp_path):
    configure(rig, site := mock(Http2Mock, tmp_path))
    return site


@pytest.fixture
def curl(rig, tmp_path):
    (authority := tmp_path / "authority.pem").write_text(CERTIFICATE)

    def start(host, path, *options):
        place = ["--noproxy", "*", "--resolve", f"{host.name}:443:{rig.look_up(host.name)}"]
        argv = ["curl", "-sSN", "--http2", "--cacert", authority, "-H", f"Authorization: {LOGIN}"]
        return rig.spawn([*argv, *place, *options, host.url + path])

    return start


def output(process):
    data = process.communicate()[0]
    assert process.returncode == 0
    return data


def call_grpc(rig, host):
    argv = [*GRPC_PEERS, "call", rig.look_up(host.name), host.name, CERTIFICATE, LOGIN]
    return json.loads(output(rig.spawn(argv)))


def test_curl_speaks_the_version_that_the_host_does(rig, mock, site, curl, tmp_path):
    assert output(curl(site, "/", "-w", " %{http_version}")).decode() == f"2.0 {ECHO} 2"
    assert ask(client(rig, site))[1].decode() == f"1.1 {ECHO}"
    assert b"(host-mismatch)" in output(curl(site, "/x", "-H", "Host: other.test"))
    configure(rig, old := mock(HttpsMock, tmp_path))
    assert output(curl(old, "/", "-w", "%{http_version}")).endswith(b"\n1.1")
    assert old.requests[0].headers["Authorization"] == REAL_LOGIN
    unagreed = dial(rig, old)
    unagreed.sendall(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n")
    assert b"(malformed-request)" in read_all(unagreed)


def test_a_body_passes_both_ways_at_once_through_a_company_proxy(
    rig, site, curl, network, tmp_path
):
    (file := tmp_path / "body").write_bytes(body := random.Random(1).randbytes(2**20))
    with Tinyproxy(network, tmp_path) as proxy:
        configure(rig, site, upstream={"url": proxy.url, "noProxy": ""})
        assert output(curl(site, "/mirror", "-T", file, "-w", "%{http_version}")) == body + b"2"
        assert proxy.requests == [f"CONNECT {site.address}:443"]


def test_an_open_stream_is_a_call_and_either_end_leaving_closes_the_other(rig, site, curl):
    idle = descriptors(rig)
    with curl(site, "/wait") as waiting:
        assert waiting.stdout.read(7) == b"waiting"
        assert rig.call("activity")["holds"] == [f"a call to {site.name}"]
        waiting.kill()
    eventually(lambda: not rig.call("activity")["holds"])
    with curl(site, "/die") as cut:
        cut.stdout.read()
    assert cut.returncode != 0
    eventually(lambda: descriptors(rig) <= idle)


def test_grpc_calls_and_streams_work_and_their_echoes_are_masked(rig, network, tmp_path):
    name, address = "grpc.sidekick.test", network.next_address()
    certificate, key = make_certificate(name, tmp_path)
    network.add_host(name, address)
    host = SimpleNamespace(name=name, port=443, certificate=certificate)
    argv = network.command([*GRPC_PEERS, "serve", address, key, certificate])
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        assert server.stdout.readline() == b"up\n"
        configure(rig, host)
        blank = "Bearer " + "*" * len(VALUE)
        assert call_grpc(rig, host) == {
            "error": ["UNAUTHENTICATED", f"bad {LOGIN}"],
            "who": [f"{blank} {REAL_LOGIN.encode().hex()}"],
            "trailer": blank,
            "talk": [True] * 3,
            "end": "OK",
        }


@pytest.mark.parametrize(
    ("trusted", "reason"), [(False, "upstream-certificate"), (True, "upstream-protocol")]
)
def test_a_grpc_client_learns_why_its_host_cannot_be_used(rig, mock, tmp_path, trusted, reason):
    configure(rig, old := mock(HttpsMock, tmp_path), trusted=trusted)
    code, text = call_grpc(rig, old)["error"]
    assert (code, f"({reason})" in text) == ("UNAVAILABLE", True)
    assert (old.requests, rig.log()[-1]) == ([], (old.name, 443, reason))


def test_nothing_loads_h2_or_the_resolver_before_it_is_needed():
    modules = "onggi_sidekick.__main__, onggi_sidekick.broker.interceptor"
    script = f"import sys, {modules}, onggi_sidekick.capture.dns_answers; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "h11" in loaded
    assert not {"h2", "hpack", "hyperframe", "dns.resolver"} & set(loaded)
