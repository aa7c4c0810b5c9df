"""SRV and TXT queries through a real sidekick, to a DNS server in its network."""

import asyncio
import contextlib
import socket

import dns.edns
import dns.flags
import dns.message
import dns.query
import dns.rcode
import dns.rdatatype
import dns.rrset
import pytest

from onggi_sidekick.fence import SIDEKICK_ADDRESS
from onggi_sidekick.outbound import records
from onggi_sidekick.policy.look_ups import decide_look_up
from onggi_sidekick.policy.rules import parse_policy
from tests.sidekick.rig import Rig, settings
from tests.support.mocks import TcpMock, UdpMock
from tests.support.network import Network

SERVICE = "_mongodb._tcp.db.test"
MANY = [f"0 0 27017 shard-{number:02}.db.test." for number in range(60)]
ZONE = {
    (SERVICE, "SRV"): ["0 0 27017 shard.db.test."],
    ("db.test", "TXT"): ['"replicaSet=rs0"'],
    ("_http._tcp.db.test", "SRV"): MANY[:20],
    ("_https._tcp.db.test", "SRV"): MANY,
    ("_ldap._tcp.db.test", "SRV"): [
        f"0 0 389 {name}." for name in ("open.test", "private.test", "pod.ns.svc.cluster.example")
    ],
    ("alias.test", "CNAME"): ["db.test."],
    ("inward.test", "CNAME"): ["version.cluster.example."],
    ("open.test", "A"): ["127.8.0.1"],
    ("private.test", "A"): ["10.0.0.1"],
    **{
        (name, "TXT"): ['"internal"']
        for name in ("private.test", "version.cluster.example", "version.cluster.local")
    },
}


class Zone:
    def __init__(self):
        self.queries = []

    def asked(self):
        return {each.question[0].name.to_text(omit_final_dot=True) for each in self.queries}

    def reply(self, wire, size=512):
        self.queries.append(query := dns.message.from_wire(wire))
        response = dns.message.make_response(query)
        name, kind = query.question[0].name.to_text(True), query.question[0].rdtype.name
        if name == "broken.test":
            response.set_rcode(dns.rcode.SERVFAIL)
        elif not any(name == owner for owner, _ in ZONE):
            response.set_rcode(dns.rcode.NXDOMAIN)
        for each in ("CNAME", kind):
            if found := ZONE.get((name, each)):
                response.answer.append(dns.rrset.from_text_list(f"{name}.", 999, "IN", each, found))
                name = found[0].removesuffix(".")
        response.additional.append(dns.rrset.from_text("shard.db.test.", 9, "IN", "A", "10.0.0.2"))
        return response.to_wire(max_size=size, prefer_truncation=True)

    def serve(self, sock):
        with sock.makefile("rb") as stream:
            reply = self.reply(stream.read(int.from_bytes(stream.read(2))), 65535)
        sock.sendall(len(reply).to_bytes(2) + reply)


@pytest.fixture(scope="module")
def fenced(tmp_path_factory):
    """A network of its own, whose resolv.conf has a cluster's search domain."""
    directory, zone = tmp_path_factory.mktemp("records"), Zone()
    with (
        contextlib.closing(network := Network(directory)),
        UdpMock(network, port=53, address="127.0.0.53", reply=zone.reply),
        TcpMock(network, port=53, address="127.0.0.53", script=zone.serve),
        contextlib.closing(Rig(network, directory)) as rig,
    ):
        with (directory / "resolv.conf").open("a") as file:
            file.write("search cluster.example\n")
        yield rig, zone


@pytest.fixture
def rig(fenced):
    return fenced[0]


@pytest.fixture
def zone(fenced):
    fenced[1].queries.clear()
    return fenced[1]


def exchange(rig, name, kind, tcp=False, **options):
    query = dns.message.make_query(name, kind, **options)
    with rig.socket(kind=socket.SOCK_STREAM if tcp else socket.SOCK_DGRAM) as sock:
        sock.connect((SIDEKICK_ADDRESS, 53))
        sock.setblocking(False)
        return (dns.query.tcp if tcp else dns.query.udp)(query, SIDEKICK_ADDRESS, 60, sock=sock)


def ask(rig, name, kind="TXT", **options):
    response = exchange(rig, name, kind, **options)
    assert not response.additional
    return response.rcode().name, sorted(str(each) for rrset in response.answer for each in rrset)


@pytest.mark.sandbox
def test_an_allowed_name_answers_srv_and_txt_and_only_the_name_leaves(rig, zone):
    rig.configure("db.test:27017", "alias.test", "broken.test")
    smuggled = {"options": [dns.edns.GenericOption(65001, b"data")]}
    assert ask(rig, "_MongoDB._tcp.Db.test", "SRV", **smuggled) == ("NOERROR", ZONE[SERVICE, "SRV"])
    assert rig.log()[-1] == ("db.test", 53, "listed")
    for name in ("db.test", "alias.test"):
        assert ask(rig, name) == ("NOERROR", ZONE["db.test", "TXT"])
    assert ask(rig, "db.test", "SRV") == ("NOERROR", [])
    assert ask(rig, "_sip._udp.db.test", "SRV") == ("NXDOMAIN", [])
    assert zone.asked() == {"db.test", "alias.test", SERVICE, "_sip._udp.db.test"}
    assert not any(each.options for each in zone.queries)
    assert ask(rig, "broken.test") == ("SERVFAIL", [])
    assert rig.log()[-1] == ("broken.test", 53, "unresolved")


@pytest.mark.sandbox
def test_a_refused_record_is_logged_and_never_asked_for(rig, zone):
    rig.configure("db.test", "denied.test", denied=["denied.test"])
    for name, kind, logged, reason in (
        ("_mongodb._tcp.other.test", "SRV", "other.test", "not-listed"),
        ("_data._tcp.db.test", "SRV", "_data._tcp.db.test", "not-listed"),
        ("data.db.test", "TXT", "data.db.test", "not-listed"),
        ("denied.test", "TXT", "denied.test", "denied"),
    ):
        for tcp in (False, True):
            assert ask(rig, name, kind, tcp=tcp) == ("REFUSED", [])
            assert rig.log()[-1] == (logged, 53, reason)
    assert zone.queries == []


@pytest.mark.sandbox
def test_internal_records_need_the_operator_whatever_the_template_says(rig, zone):
    rig.configure(default=False)
    names = ("private.test", "version.cluster.example", "version.cluster.local", "inward.test")
    for name in names:
        assert ask(rig, name) == ("REFUSED", [])
        assert rig.log()[-1] == (name, 53, "internal-address")
    assert ask(rig, "_ldap._tcp.db.test", "SRV") == ("NOERROR", ["0 0 389 open.test."])
    assert ("private.test", 389, "internal-address") in rig.log()
    rig.configure(default=False, internal=["10.0.0.0/8", *names[1:]])
    for name in names:
        assert ask(rig, name) == ("NOERROR", ['"internal"'])


@pytest.mark.sandbox
def test_a_long_answer_is_truncated_and_comes_whole_over_tcp(rig):
    rig.configure("db.test")
    assert exchange(rig, "_http._tcp.db.test", "SRV").flags & dns.flags.TC
    assert ask(rig, "_http._tcp.db.test", "SRV", payload=1232) == ("NOERROR", MANY[:20])
    assert exchange(rig, "_https._tcp.db.test", "SRV", payload=4096).flags & dns.flags.TC
    assert ask(rig, "_https._tcp.db.test", "SRV", tcp=True) == ("NOERROR", MANY)


def test_look_ups_are_bounded_in_number_and_in_time(monkeypatch):
    async def silent_resolver(_name):
        await asyncio.Future()

    monkeypatch.setattr(records, "look_up", silent_resolver)
    monkeypatch.setattr(records, "LOOK_UP_SECONDS", 0)
    log, policy = [], parse_policy(settings(["db.test"]))
    finder = records.Records(lambda *entry: log.append(entry[2]))

    async def burst():
        queries = range(records.MAX_LOOK_UPS + 1)
        return await asyncio.gather(
            *(finder.find(policy, "db.test", dns.rdatatype.TXT) for _ in queries)
        )

    for _ in range(2):
        assert {code for code, _ in asyncio.run(burst())} == {dns.rcode.SERVFAIL}
    assert log == ["too-many-connections", *["unresolved"] * records.MAX_LOOK_UPS] * 2


@pytest.mark.parametrize(
    ("allowed", "denied", "name", "verdict"),
    [
        (["db.test:53"], [], SERVICE, ("db.test", "listed")),
        (["db.test"], ["db.test:22"], SERVICE, ("db.test", "listed")),
        (["db.test:22"], ["db.test:22"], SERVICE, ("db.test", "denied")),
        (["*.db.test"], [], SERVICE, (SERVICE, "listed")),
        (["*.db.test"], ["db.test"], SERVICE, ("db.test", "denied")),
        (["db.test"], ["*.db.test"], SERVICE, (SERVICE, "denied")),
        (["_own._tcp.db.test"], [], "_own._tcp.db.test", ("_own._tcp.db.test", "listed")),
        (["db.test"], [], f"_http._tcp.{SERVICE}", (SERVICE, "not-listed")),
    ],
)
def test_a_service_is_judged_by_its_name_on_any_port(allowed, denied, name, verdict):
    assert decide_look_up(parse_policy(settings(allowed, denied)), name, "SRV") == verdict
