from ipaddress import IPv4Address, IPv6Address, ip_address

import pytest
from hypothesis import given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st

from onggi_schema.egress_rules import parse_rule
from onggi_sidekick.policy.decision import decide, object_to_address
from onggi_sidekick.policy.hosts import normal_address, normal_name
from onggi_sidekick.policy.rules import parse_policy
from tests.sidekick.rig import settings

PUBLIC = "93.184.216.34"


def judge(host, port=443, resolves_to=PUBLIC, own=(), more=None, **rules):
    policy = parse_policy(settings(**rules) | (more or {}))

    def is_own(address):
        return str(address) in own

    if not (name := normal_name(host)):
        return decide(policy, normal_address(ip_address(host)), port, is_own)
    reason = decide(policy, name, port, is_own)
    address = normal_address(ip_address(resolves_to))
    return (reason.allowed and object_to_address(policy, name, address, port, is_own)) or reason


@pytest.mark.parametrize(
    ("host", "reason"),
    [
        ("a.test", "not-listed"),
        ("x.a.test", "listed"),
        ("x.y.a.test", "listed"),
        ("xa.test", "not-listed"),
        ("X.A.TEST.", "listed"),
        ("x.a.test.evil.test", "not-listed"),
    ],
)
def test_a_wildcard_covers_whole_labels_below_its_domain(host, reason):
    assert judge(host, allowed=["*.a.test"]) == reason


def test_denied_wins_by_name_and_by_resolved_address():
    opened = {"allowed": ["a.test", "127.0.0.0/8"], "internal": ["127.0.0.0/8"], "default": False}
    assert judge("a.test", denied=["*.test"], git=["a.test:443"], **opened) == "denied"
    opened["denied"] = ["127.0.0.5/32"]
    assert judge("127.0.0.5", **opened) == "denied-address"
    assert judge("a.test", resolves_to="127.0.0.5", **opened) == "denied-address"
    assert judge("a.test", resolves_to="127.0.0.6", **opened) == "listed"


def test_an_allowed_cidr_admits_literals_and_not_names():
    assert judge(PUBLIC, allowed=["0.0.0.0/0"]) == "listed"
    assert judge("a.test", allowed=["0.0.0.0/0"]) == "not-listed"
    assert judge(PUBLIC, allowed=["a.test"]) == "not-listed"


def test_the_git_host_passes_on_its_port_and_never_against_other_rules():
    git = ["Git.Test:443", "[2606:4700::1]:22"]
    assert judge("git.test", git=git) == judge("2606:4700::1", 22, git=git) == "git-host"
    assert judge("git.test", 22, git=git) == judge("x.git.test", git=git) == "not-listed"
    assert judge("git.test", git=git, resolves_to="10.0.0.1") == "internal-address"


def test_a_grant_never_overrides_denied_or_the_operators_limits():
    more = {"grants": ["a.test", "0.0.0.0/0"]}
    assert judge("a.test", more=more) == judge(PUBLIC, more=more) == "granted"
    assert judge("a.test", more=more, denied=["*.test"]) == "denied"
    assert judge("a.test", more=more, denied=[PUBLIC]) == "denied-address"
    assert judge("a.test", more=more, resolves_to="10.0.0.1") == "internal-address"
    assert judge("a.test", more=more, networks=[PUBLIC]) == "closed"


def embeddings(text):
    number = int(IPv4Address(text))
    teredo_server = int(IPv4Address("8.8.8.8")) << 64
    return [
        *(f"{prefix}{text}" for prefix in ("", "::ffff:", "::", "::ffff:0:", "64:ff9b::")),
        f"64:ff9b:1::{text}",
        str(IPv6Address(0x2002 << 112 | number << 80 | 1)),
        str(IPv6Address(0x2001 << 112 | teredo_server | number ^ 0xFFFFFFFF)),
    ]


NOT_PUBLIC_IPV4 = (
    "0.1.2.3 10.0.0.1 100.64.0.1 100.100.100.200 127.0.0.1 168.63.129.16 169.254.169.254 "
    "172.31.255.255 192.0.0.192 192.168.1.1 198.19.0.1 224.0.0.1 240.0.0.1 255.255.255.255"
)
NOT_PUBLIC_IPV6 = "::1 fe80::1 fec0::1 fd00:ec2::254 ff02::1 100::1 2001:db8::1 4000::1"


@pytest.mark.parametrize("text", [*NOT_PUBLIC_IPV4.split(), *NOT_PUBLIC_IPV6.split()])
def test_non_public_addresses_stay_closed_in_every_form_whatever_the_template_says(text):
    wide_open = {"allowed": ["0.0.0.0/0", "::/0", "a.test"], "default": False}
    for form in [text] if ":" in text else embeddings(text):
        assert judge(form, **wide_open) == "internal-address", form
        assert judge("a.test", resolves_to=form, **wide_open) == "internal-address", form


@pytest.mark.parametrize(
    "text", ["100.128.0.1", "172.32.0.1", "2606:4700::1", f"64:ff9b::{PUBLIC}", f"::ffff:{PUBLIC}"]
)
def test_public_addresses_pass(text):
    assert judge(text, default=False) == "open-by-default"


@pytest.mark.parametrize("form", embeddings(PUBLIC))
def test_no_form_hides_an_address_that_is_denied_closed_or_the_hosts_own(form):
    assert judge(form, default=False, denied=[f"{PUBLIC}/32"]) == "denied-address"
    assert judge(form, default=False, denied=[f"::ffff:{PUBLIC}/128"]) == "denied-address"
    assert judge(form, default=False, networks=[f"{PUBLIC}/32"]) == "closed"
    assert judge(form, default=False, own=[PUBLIC]) == "internal-address"


@pytest.mark.parametrize("entry", ["10.0.0.0/8", "10.1.2.3", "DB.test."])
def test_the_operator_opens_an_internal_address_and_then_the_template_decides(entry):
    rest = {"resolves_to": "10.1.2.3", "internal": [entry]}
    assert judge("db.test", allowed=["db.test"], **rest) == "listed"
    assert judge("db.test", **rest) == "not-listed"


def test_an_internal_name_opens_nothing_for_other_names_or_literals():
    rest = {"resolves_to": "10.1.2.3", "internal": ["db.test"], "default": False}
    assert judge("x.db.test", **rest) == judge("10.1.2.3", **rest) == "internal-address"


@pytest.mark.parametrize(
    "address", ["127.9.9.9", "::1", "::ffff:127.0.0.1", "0.0.0.0", "::", PUBLIC, "10.42.0.7"]
)
def test_the_controller_and_other_workspaces_never_open(address):
    rules = {
        "default": False,
        "git": ["a.test:7000"],
        "internal": ["0.0.0.0/0", "::/0", "a.test"],
        "ports": [7000],
        "networks": ["10.42.0.0/16"],
        "own": [PUBLIC],
    }
    assert judge(address, 7000, **rules) == "closed"
    assert judge("a.test", 7000, resolves_to=address, **rules) == "closed"
    assert judge("8.8.8.8", 7000, **rules) == "open-by-default"


@pytest.mark.parametrize(
    "broken",
    [
        {},
        settings(allowed=["http://a.test"]),
        settings(denied=[5]),
        settings() | {"grants": "a.test"},
        settings(git=["a.test"]),
        settings(git=["127.1:80"]),
        settings(internal=["10.0.0.0/33"]),
        settings(ports=["80"]),
        settings(default="false"),
    ],
)
def test_malformed_settings_are_refused_whole(broken):
    with pytest.raises(ValueError, match=r"is not|lack a field"):
        parse_policy(broken)


# A small world, so that rules and hosts often meet. Addresses are octets; prefixes, whole octets.
names = st.lists(st.sampled_from(["a", "b", "ab"]), min_size=1, max_size=3).map(tuple)
addresses = st.tuples(st.sampled_from([8, 10, 127]), *[st.sampled_from([1, 2])] * 3)
ports = st.sampled_from([22, 443])
prefixes = st.builds(lambda octets, size: ("net", octets[:size]), addresses, st.integers(0, 4))
exact_names = st.tuples(st.just("name"), names)
targets = prefixes | exact_names | st.tuples(st.just("below"), names)
rule_lists = st.lists(st.tuples(targets, st.none() | ports), max_size=4)
exact_hosts = st.lists(st.tuples(names | addresses, ports), max_size=2)


def dotted(parts):
    return ".".join(map(str, parts))


def written(target, port=None):
    kind, parts = target
    if kind == "net":
        text = f"{dotted((*parts, 0, 0, 0, 0)[:4])}/{8 * len(parts)}"
    else:
        text = "*." * (kind == "below") + dotted(parts)
    return f"{text}:{port}" if port else text


def hits(target, host):
    kind, parts = target
    if kind == "net":
        return isinstance(host[0], int) and host[: len(parts)] == parts
    return parts in ([host] if kind == "name" else [host[i:] for i in range(1, len(host))])


@hypothesis_settings(max_examples=600)
@given(
    st.none() | names,
    addresses,
    ports,
    rule_lists,
    rule_lists,
    st.booleans(),
    st.lists(prefixes | exact_names, max_size=2),
    st.sets(addresses, max_size=4),
    st.sets(ports, max_size=1),
    rule_lists,
    exact_hosts,
    exact_hosts,
)
def test_decisions_agree_with_a_simple_reference(
    name, address, port, allowed, denied, default, internal, own, closed_ports, grants, git, models
):
    host = name or address

    def listed(rules, subject):
        return any(hits(target, subject) and only in (None, port) for target, only in rules)

    expected = (
        (listed(allowed + grants, host) or (host, port) in git + models or not default)
        and not listed(denied, host)
        and not listed(denied, address)
        and not (port in closed_ports and (address[0] == 127 or address in own))
        and (
            (address[0] == 8 and address not in own)
            or any(hits(target, host) or hits(target, address) for target in internal)
        )
    )
    reason = judge(
        dotted(host),
        port,
        resolves_to=dotted(address),
        own=[dotted(each) for each in own],
        allowed=[written(*rule) for rule in allowed],
        denied=[written(*rule) for rule in denied],
        default=default,
        internal=map(written, internal),
        ports=closed_ports,
        git=[f"{dotted(each)}:{only}" for each, only in git],
        more={
            "grants": [written(*rule) for rule in grants],
            "modelHosts": [f"{dotted(each)}:{only}" for each, only in models],
        },
    )
    assert reason.allowed == expected


@given(
    st.tuples(targets, st.none() | ports),
    st.tuples(targets, st.none() | ports),
    names | addresses,
    ports,
)
def test_a_rule_that_includes_another_matches_all_that_it_does(outer, inner, host, port):
    def matches(target, only):
        return hits(target, host) and only in (None, port)

    assert parse_rule(written(*inner)).includes(parse_rule(written(*inner)))
    if parse_rule(written(*outer)).includes(parse_rule(written(*inner))):
        assert matches(*outer) or not matches(*inner)


def test_the_model_host_passes_on_its_port_and_never_against_other_rules():
    def model(**rules):
        return parse_policy(settings(**rules) | {"modelHosts": ["model.test:443"]})

    def is_own(_):
        return False

    assert decide(model(), "model.test", 443, is_own) == "model-host"
    assert decide(model(), "model.test", 80, is_own) == "not-listed"
    assert decide(model(denied=["model.test"]), "model.test", 443, is_own) == "denied"
    private = ip_address("10.0.0.1")
    assert object_to_address(model(), "model.test", private, 443, is_own) == "internal-address"
