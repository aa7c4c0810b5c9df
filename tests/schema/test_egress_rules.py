import subprocess
import sys
from ipaddress import IPv6Address, ip_network

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from onggi_schema.egress_rules import Rule, RuleError, parse_rule
from tests.schema import strategies


def parsed(text):
    try:
        return parse_rule(text)
    except RuleError:
        return None


@pytest.mark.parametrize(
    ("text", "domain", "wildcard", "port"),
    [
        ("example.com", "example.com", False, None),
        ("*.example.com:8443", "example.com", True, 8443),
        ("intranet:65535", "intranet", False, 65535),
        ("1.2.3.4.example", "1.2.3.4.example", False, None),
        ("xn--bcher-kva.example", "xn--bcher-kva.example", False, None),
    ],
)
def test_domains(text, domain, wildcard, port):
    assert parse_rule(text) == Rule(domain, wildcard, None, port)


@pytest.mark.parametrize(
    ("text", "network", "port"),
    [
        ("198.51.100.0/24:5432", "198.51.100.0/24", 5432),
        ("198.51.100.7/24", "198.51.100.0/24", None),
        ("198.51.100.7:22", "198.51.100.7/32", 22),
        ("2001:db8::/32:443", "2001:db8::/32", 443),
        ("[2001:db8::/32]:443", "2001:db8::/32", 443),
        ("[2001:db8::1]:443", "2001:db8::1/128", 443),
        ("2001:db8::1:443", "2001:db8::1:443/128", None),
    ],
)
def test_networks(text, network, port):
    assert parse_rule(text) == Rule(None, False, ip_network(network), port)


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("Git.Example.com", "write it as 'git.example.com'"),
        ("example.com.", "write it as 'example.com'"),
        ("example.com\n", "write it as 'example.com'"),
        ("https://example.com/", "no scheme or path"),
        ("bücher.example", "xn--"),
        ("*", "denyByDefault"),
        ("a.*.example.com", "wildcard can only lead"),
        ("example.com:65536", "1 to 65535"),
        ("example.com:80-90", "1 to 65535"),
        ("a" * 10**6, "too long"),
    ],
    ids=lambda text: text[:20],
)
def test_a_refusal_names_the_fix(text, advice):
    with pytest.raises(RuleError, match=advice):
        parse_rule(text)


@pytest.mark.parametrize(
    "text",
    [
        *("", "127.1", "2130706433", "0x7f000001", "256.1.1.1", "010.0.0.1", "*.1.2.3.4"),
        *("10.0.0.0/255.0.0.0", "fe80::1%eth0", "1:2:3:4:5:6:7:8:443", "a..b", "-a.b"),
        *("a" * 64 + ".test", "a." * 127 + "a"),
    ],
)
def test_what_is_neither_a_name_nor_a_network_is_refused(text):
    assert parsed(text) is None


@settings(max_examples=1000)
@given(strategies.ipv6_like | st.ip_addresses(v=6).map(str))
def test_ipv6_is_what_the_standard_library_takes_it_to_be(text):
    try:
        expected = Rule(None, False, ip_network(IPv6Address(text)), None)
    except ValueError:
        expected = None
    assert parsed(f"{text}/128") == expected


@settings(max_examples=500)
@given(strategies.rules | st.text())
def test_any_text_is_refused_or_survives_a_round_trip(text):
    rule = parsed(text)
    assert rule is None or parse_rule(str(rule)) == rule


def test_the_grammar_needs_only_the_standard_library():
    code = "import sys, onggi_schema.egress_rules; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"pydantic", "ruamel.yaml"} & set(modules)
