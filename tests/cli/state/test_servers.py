"""Saved servers, and the addresses of `ssh://` ones."""

import json
import stat

import pytest
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

from onggi.api.client import Client
from onggi.commands.app import app
from onggi.errors import UsageError
from onggi.state import servers
from onggi.state.servers import Server
from onggi.state.ssh_address import SshAddress
from onggi.workspaces import lookup

pytestmark = pytest.mark.usefixtures("home")


def onggi(*arguments):
    return CliRunner().invoke(app, arguments, catch_exceptions=False).stdout


def test_logins_of_format_1_open_whole_and_survive_a_change(home):
    keys = {"https://a.test": "one", "https://a.test:8443": "two", "http://[::1]:7420": "three"}
    released = {"format": 1, "current": "https://a.test:8443", "keys": keys}
    (home / "servers.json").write_text(json.dumps(released))
    assert servers.configured_server() == Server("https://a.test:8443", "two")
    onggi("servers", "use", "a.test")
    assert servers.configured_server() == Server("https://a.test", "one")
    assert {url: servers.saved_server(url).key for url in keys} == keys
    assert list(servers.load().servers) == ["a.test", "a.test-2", "server"]
    assert stat.S_IMODE((home / "servers.json").stat().st_mode) == 0o600


def test_servers_are_named_listed_switched_and_forgotten(home):
    servers.save(Server("https://a.test", "secret"), "work")
    servers.save(Server("ssh://me@kiln"))
    assert json.loads(onggi("servers", "--json")) == [
        {"name": "embedded", "url": None, "current": False},
        {"name": "work", "url": "https://a.test", "current": False},
        {"name": "kiln", "url": "ssh://me@kiln", "current": True},
    ]
    for name in ("work", "embedded", "-x", "a b", ""):
        with pytest.raises(UsageError, match="name"):
            servers.save(Server("ssh://me@kiln"), name)
    onggi("servers", "use", "work")
    assert "*  work" in onggi("servers")
    onggi("servers", "forget", "work")
    assert servers.configured_server() is None
    assert "secret" not in (home / "servers.json").read_text()
    with pytest.raises(UsageError, match="no server is saved as work"):
        onggi("servers", "use", "work")


@pytest.mark.parametrize(
    "content", ["", "[]", '{"format": 3}', '{"format": 2, "current": null, "servers": {"a": 1}}']
)
def test_a_damaged_file_is_named(home, content):
    (home / "servers.json").write_text(content)
    with pytest.raises(UsageError, match="damaged or from a newer"):
        servers.load()


def test_boxes_and_this_machine_remember_their_own_workspaces(home):
    clients = [Client(), Client(Server("ssh://one")), Client(Server("ssh://two"))]
    lookup.remember(clients[1], home, "id")
    assert [lookup.directory_of(each, "id") for each in clients] == [None, home.resolve(), None]
    assert [each.server_name for each in clients] == ["this machine", "ssh://one", "ssh://two"]


@pytest.mark.parametrize(
    ("url", "arguments"),
    [
        ("ssh://My_Alias", "-- My_Alias"),
        ("ssh://me@corp.test@kiln.test:2222", "-l me@corp.test -p 2222 -- kiln.test"),
        ("ssh://me@[2001:db8::1]:22/opt/my onggi", "-l me -p 22 -- 2001:db8::1"),
    ],
)
def test_an_address_leaves_the_rest_to_the_users_config(url, arguments):
    assert SshAddress.parse(url).ssh_arguments() == arguments.split()
    assert servers.server_url(f" {url}/\n") == url


@pytest.mark.parametrize(
    "rest", ["", "-V", "me@-V", "-l@kiln", "me:word@kiln", "kiln:0", "kiln:65536", "a b", "a;b"]
)
def test_no_host_can_be_read_as_an_option(rest):
    with pytest.raises(UsageError, match="looks like"):
        SshAddress.parse(f"ssh://{rest}")


@given(st.text("a1-@:[]/.$ \n", max_size=12))
def test_whatever_is_accepted_is_plain_words(rest):
    try:
        address = SshAddress.parse(f"ssh://{rest}")
    except UsageError:
        return
    assert SshAddress.parse(str(address)) == address
    for word in (address.host, address.user or "me"):
        assert not word.startswith("-")
        assert not set(word) & set("$ \n/")


@pytest.mark.parametrize(
    ("endpoint", "sent"),
    [("", "set"), ("https://b.test/", "set"), ("https://a.test", "typed"), ("embedded", "typed")],
)
def test_a_login_sends_no_other_servers_key(monkeypatch, endpoint, sent):
    monkeypatch.setenv("ONGGI_ENDPOINT", endpoint)
    monkeypatch.setenv("ONGGI_API_KEY", "set")
    monkeypatch.setattr(Client, "whoami", lambda _: {"username": "ada", "organization": "default"})
    CliRunner().invoke(app, ["login", "https://b.test"], input="typed\n", catch_exceptions=False)
    assert servers.load().key_for("https://b.test") == sent
