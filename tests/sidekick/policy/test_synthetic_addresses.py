import socket
from ipaddress import IPv4Address

import dns.message
import dns.name
import dns.rcode
import pytest
from hypothesis import given
from hypothesis import strategies as st

from onggi_sidekick.capture.dns_answers import RecordQuery, answer_query
from onggi_sidekick.policy.hosts import normal_name
from onggi_sidekick.policy.synthetic_addresses import (
    BURST,
    CAPACITY,
    NEW_NAMES_PER_MINUTE,
    SYNTHETIC,
    SyntheticAddresses,
)


@pytest.fixture(scope="module")
def names(tmp_path_factory):
    return SyntheticAddresses(tmp_path_factory.mktemp("names"))


def ask(names, name, kind="A"):
    query = dns.message.make_query(name, kind, use_edns=0)
    response = dns.message.from_wire(answer_query(query.to_wire(), names))
    assert query.is_response(response)
    return dns.rcode.to_text(response.rcode()), [rrset[0].address for rrset in response.answer]


def test_a_name_has_one_synthetic_address_however_it_is_written(names):
    code, [address] = ask(names, "a.test")
    assert ask(names, "A.Test.") == (code, [address]) != ask(names, "b.test")
    assert IPv4Address(address) in SYNTHETIC
    assert names.name_at(IPv4Address(address)) == "a.test"


@pytest.mark.parametrize("kind", ["AAAA", "ANY", "MX", "HTTPS", "PTR"])
def test_other_records_are_empty(names, kind):
    assert ask(names, "a.test", kind) == ("NOERROR", [])


def test_localhost_names_are_the_sandboxs_own(names):
    assert ask(names, "app.localhost") == ("NOERROR", ["127.0.0.1"])
    assert ask(names, "localhost", "AAAA") == ("NOERROR", ["::1"])


@pytest.mark.parametrize(
    "labels",
    [
        [],
        [b"x.a", b"test"],
        [b"evil.test\0", b"a", b"test"],
        [b"a", b"test\n"],
        [b"*", b"a", b"test"],
        [b"\x1b[2J", b"test"],
        ["\N{KELVIN SIGN}".encode(), b"test"],
        [b"127.0.0.1 ", b"test"],
        [b"::1"],
        [b"127", b"0", b"0", b"1"],
        [b"2130706433"],
        [b"0177", b"1"],
        [b"0X7F000001"],
    ],
)
def test_odd_labels_and_numbers_are_not_names(names, labels):
    assert ask(names, dns.name.Name([*labels, b""])) == ("NXDOMAIN", [])


@given(st.text("0123456789abfxX.: ", max_size=12))
def test_no_name_reads_as_an_address(text):
    if name := normal_name(text):
        with pytest.raises(socket.gaierror):
            socket.getaddrinfo(name.encode(), None, flags=socket.AI_NUMERICHOST)


@given(st.integers(0, 24), st.binary(max_size=40), st.integers(0, 30))
def test_a_mangled_query_gets_a_small_reply_or_none(names, start, junk, end):
    wire = dns.message.make_query("a.test", "A", id=1).to_wire()
    reply = answer_query(wire[:start] + junk + wire[start + end :], names)
    if isinstance(reply, RecordQuery):
        reply = reply.reply(dns.rcode.REFUSED, [], tcp=False)
    assert reply is None or len(reply) <= 512


def test_names_survive_a_restart_and_new_ones_take_new_addresses(tmp_path):
    before = SyntheticAddresses(tmp_path)
    longest = ".".join(["x" * 63] * 4)[:253]
    given_out = {before.address_for(name): name for name in ("a.test", longest)}
    after = SyntheticAddresses(tmp_path)
    assert after.address_for("c.test") not in given_out
    assert {address: after.name_at(address) for address in given_out} == given_out


def test_a_flood_is_bounded_and_a_stale_address_means_no_other_name_for_an_hour(tmp_path):
    now = 0
    names = SyntheticAddresses(tmp_path, clock=lambda: now)
    stale = names.address_for("old.test")
    given_out = {names.address_for(f"n{number}.test") for number in range(BURST - 1)}
    assert ask(names, "one-more.test") == ("REFUSED", [])
    for minute in range(1, 62):
        now = minute * 60
        given_out |= {names.address_for(f"m{minute}-{n}.test") for n in range(NEW_NAMES_PER_MINUTE)}
    assert not given_out & {stale, None}
    assert names.name_at(stale) is None
    assert sum(names.name_at(address) is not None for address in SYNTHETIC) == CAPACITY
    assert sum(path.stat().st_size for path in tmp_path.iterdir()) < 3 * 2**20

    now += 3600
    latest = {names.address_for(f"z{n}.test"): f"z{n}.test" for n in range(22_000)}
    restarted = SyntheticAddresses(tmp_path)
    assert stale in latest  # so the range has wrapped
    for address in list(latest)[-CAPACITY:]:
        assert restarted.name_at(address) == latest[address]


def test_an_answer_stays_good_while_thousands_of_other_names_follow(tmp_path):
    names = SyntheticAddresses(tmp_path)
    for round_number in range(5):
        address = names.address_for("busy.test")
        for number in range(CAPACITY // 2 - 1):
            names.address_for(f"n{round_number}-{number}.test")
        assert names.name_at(address) == "busy.test"
