"""Connections to a model's host that the broker does not see into."""

import asyncio
import socket
from types import SimpleNamespace

from onggi_schema.egress_rules import parse_rule
from onggi_sidekick.net import model_calls
from onggi_sidekick.net.model_calls import ModelCalls
from onggi_sidekick.net.route import Route
from onggi_sidekick.policy.secrets import Credentials
from tests.support.waiting import eventually

POLICY = SimpleNamespace(model_hosts=[parse_rule("model.test:443")])


def test_a_call_is_open_until_its_host_has_spoken(network):
    calls = ModelCalls()

    def holds():
        return asyncio.run(calls.activity({}, None))["holds"]

    def to(host):
        return calls.watching(POLICY, Route(host, 443, Credentials, None), near)

    with (
        network.entered(),
        socket.create_server(("127.0.0.1", 0)) as server,
        socket.create_connection(server.getsockname()) as client,
        server.accept()[0] as near,
    ):
        client.sendall(b"question")
        near.recv(100)
        with to("other.test"):
            assert holds() == []
        with to("model.test"):
            assert holds() == ["a call to model.test"]
            eventually(lambda: near.sendall(b"answer") or not holds())
            client.sendall(b"question")
            near.recv(100)
            assert holds() == ["a call to model.test"]
        assert holds() == []


def test_a_slow_call_to_any_host_is_open_and_heartbeats_and_polls_are_not(network, monkeypatch):
    monkeypatch.setattr(model_calls, "_SLOW_SECONDS", 0.2)
    calls = ModelCalls()

    def report():
        return asyncio.run(calls.activity({}, None))

    def stays_idle():
        before = report()["idleSeconds"]
        eventually(lambda: report()["idleSeconds"] > before + 0.4)

    with (
        network.entered(),
        socket.create_server(("127.0.0.1", 0)) as server,
        socket.create_connection(server.getsockname()) as client,
        server.accept()[0] as near,
    ):
        with calls.watching(POLICY, Route("other.test", 443, Credentials, None), near):
            client.sendall(bytes(1000))
            near.recv(1000)
            eventually(lambda: report()["holds"] == ["a call to other.test"])
            eventually(lambda: near.sendall(b"token") or report()["holds"])
            eventually(lambda: not report()["holds"])
            client.sendall(b"pong")
            near.recv(100)
            stays_idle()
            client.sendall(bytes(1000))
            near.sendall(near.recv(1000))
            stays_idle()
        assert report()["idleSeconds"] > 0.4
