import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from onggi_common.system.proxies import Proxy, goes_direct, parse_proxy


@pytest.mark.parametrize(
    ("text", "proxy"),
    [
        ("Proxy.test:3128", Proxy("http", "proxy.test", 3128, None)),
        (" HTTP://[::1]/\r\n", Proxy("http", "::1", 80, None)),
        ("https://CORP%5Cme:a%40b@p", Proxy("https", "p", 443, ("CORP\\me", "a@b"))),
        ("http://me:a#b/c@d:e@p:1", Proxy("http", "p", 1, ("me", "a#b/c@d:e"))),
    ],
)
def test_addresses_as_people_write_them(text, proxy):
    assert parse_proxy(text) == proxy == parse_proxy(proxy.url)


@pytest.mark.parametrize("text", ["socks5://me:hush@p", "http://me:hush", "ftp://me:hush@p", "@"])
def test_a_wrong_address_is_refused_without_quoting_it(text):
    with pytest.raises(ValueError, match="http://") as refusal:
        parse_proxy(text)
    assert "hush" not in str(refusal.value)


@given(st.text("htp:/@[]%#.a1 \n\u00e9"))
def test_any_text_is_refused_or_survives_a_round_trip(text):
    goes_direct(text, "a.test", 1)
    with contextlib.suppress(ValueError):
        proxy = parse_proxy(text)
        assert parse_proxy(proxy.url) == proxy


@pytest.mark.parametrize(
    ("entries", "covered", "other"),
    [
        ("a.test", "x.y.a.test", "xa.test"),
        ("b, .A.test.", "a.test", "a.test.b2"),
        ("*.a.test:443", "x.a.test", "test"),
        ("a.test:22 b.test", "b.test", "a.test"),
        ("10.0.0.0/8,0.1", "10.2.3.4", "11.0.0.1"),
        ("[fd00::1]:443,::1", "fd00::1", "fd00::2"),
    ],
)
def test_no_proxy(entries, covered, other):
    assert goes_direct(entries, covered, 443)
    assert not goes_direct(entries, other, 443)
    assert goes_direct(f"{entries},*", other, 443)
