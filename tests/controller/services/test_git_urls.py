import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from onggi_controller.errors import RefusedError
from onggi_controller.services.git_urls import Source, parse_source
from onggi_sidekick.policy.rules import _git_host


@pytest.mark.parametrize(
    ("typed", "url", "host"),
    [
        ("https://Git.Test/a/b.git", "https://git.test/a/b.git", "git.test:443"),
        ("http://git.test:8080/b", "http://git.test:8080/b", "git.test:8080"),
        ("git://git.test./b", "git://git.test/b", "git.test:9418"),
        ("git@git.test:a/b.git", "https://git.test/a/b.git", "git.test:443"),
        ("ssh://git@git.test:2222/a/b", "https://git.test/a/b", "git.test:443"),
        ("https://[2001:db8::1]/b", "https://[2001:db8::1]/b", "[2001:db8::1]:443"),
    ],
)
def test_forms_that_users_type(typed, url, host):
    assert parse_source(typed) == Source(url, host)


@pytest.mark.parametrize(
    "typed",
    [
        "https://user:FAKE@git.test/r",
        "https://FAKE@git.test/r",
        "https://git.test/r?token=FAKE",
        "user:FAKE@git.test:r",
        "file:///FAKE",
        "/srv/FAKE.git",
        "--upload-pack=FAKE",
        "ext::FAKE",
        "https://*.test/FAKE",
        "https://git.test:99999/FAKE",
        "https://git..test/FAKE",
        "http://10.0.0.256/FAKE",
        "git@10.0.1:FAKE",
        f"https://{'a' * 64}.test/FAKE",
        f"https://{'a.' * 130}test/FAKE",
    ],
)
def test_a_refusal_does_not_repeat_the_address(typed):
    with pytest.raises(RefusedError) as refusal:
        parse_source(typed)
    assert "FAKE" not in str(refusal.value)


@given(st.sampled_from(["", "https://", "ssh://", "git@"]), st.text("ab.:@/[]?#\\-1%", max_size=20))
def test_what_is_cloned_is_on_the_host_that_is_let_through(start, rest):
    with contextlib.suppress(RefusedError):
        source = parse_source(start + rest)
        assert parse_source(source.url) == source
        authority = source.url.split("/")[2]
        assert source.host_and_port in (authority, f"{authority}:443")
        assert _git_host(source.host_and_port).port
