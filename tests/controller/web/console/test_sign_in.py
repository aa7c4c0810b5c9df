"""One-time links, the credential's two halves, and the rules on TLS."""

import contextlib
import json
import logging
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import httpx
import pytest
from sqlalchemy import update
from starlette.requests import HTTPConnection

from onggi.errors import UsageError
from onggi.state.servers import server_url
from onggi_controller.errors import ForbiddenError, SetupError
from onggi_controller.server.sockets import bind_port
from onggi_controller.settings import Settings
from onggi_controller.store import accounts, sign_ins
from onggi_controller.store.tables import ApiKey
from onggi_controller.web.auth.console_sessions import presented_key
from tests.support.laptop import INSTALLED
from tests.support.sign_ins import Page, SignInServer
from tests.support.waiting import eventually

WORKSPACE_HOST = "0" * 8 + "-0000" * 3 + "-" + "0" * 12 + ".onggi.test"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    server = SignInServer(tmp_path_factory.mktemp("server"))
    yield server
    server.close()


@pytest.fixture
def user(server, request):
    server.configure()
    name = request.node.originalname
    key, key_id = server.new_key(name)

    def code():
        reply = Page(server.url).post("/v1/console-links", headers={"X-Api-Key": key})
        return reply.json()["url"].removeprefix(f"{server.url}/console/#link=")

    def page():
        page = Page(server.url)
        page.sign_in(code=code()).raise_for_status()
        return page

    return SimpleNamespace(name=name, key=key, key_id=key_id, code=code, page=page)


def halves(page):
    [(name, value)] = page.cookies.items()
    return {"Cookie": f"{name}={value}", "X-Onggi-Proof": page.headers["X-Onggi-Proof"]}


def status(url, **headers):
    return Page(url, **headers).get("/v1/me").status_code


def test_a_link_works_once_and_is_in_no_log(server, user, caplog):
    caplog.set_level(logging.INFO)
    code = user.code()
    with ThreadPoolExecutor() as pool:
        replies = list(pool.map(lambda _: Page(server.url).sign_in(code=code), range(4)))
    assert sorted(each.status_code for each in replies) == [200, 401, 401, 401]
    [cookie] = [each.headers["set-cookie"] for each in replies if "set-cookie" in each.headers]
    assert {"HttpOnly", "SameSite=strict"} <= set(cookie.split("; "))
    assert code not in caplog.text
    assert server.actions(user.name) == ["console.sign-in"]


def test_links_and_sessions_expire(server, user):
    page, code = user.page(), user.code()
    for table in (sign_ins.SignInCode, ApiKey):
        soon = update(table).where(table.expires_at <= time.time() + 12 * 3600)
        server.do(lambda db, soon=soon: db.execute(soon.values(expires_at=time.time())))
    assert Page(server.url).sign_in(code=code).status_code == 401
    assert page.get("/v1/me").status_code == 401


def test_neither_half_of_a_console_credential_opens_anything_alone(server, user):
    ours, theirs = halves(user.page()), halves(user.page())
    assert status(server.url, **ours) == 200
    for name, value in ours.items():
        assert status(server.url, **{name: value}) == 401
        assert status(server.url, **theirs | {name: value}) == 401  # as with a tossed cookie
        assert status(server.url, Authorization=f"Bearer {value.split('=')[-1]}") == 401


def test_both_halves_are_useless_on_another_port(server, user):
    named_as_before = {"Host": server.url.removeprefix("http://"), "Origin": server.url}
    ours = halves(user.page())
    assert status(server.other_url, **ours, **named_as_before) == 401
    other = Page(server.other_url)
    other.sign_in(key=f" {user.key}\n").raise_for_status()
    assert halves(other)["Cookie"].split("=")[0] != ours["Cookie"].split("=")[0]


def test_a_session_without_tls_ends_with_the_process_that_held_its_port(tmp_path, network):
    secure = {"Host": "onggi.test", "Origin": "https://onggi.test"}
    # In a network of our own, nobody else takes the freed port.
    with network.entered(), contextlib.closing(SignInServer(tmp_path)) as first:
        first.configure(behind_tls_proxy=True)
        key, _ = first.new_key("ada")
        page = Page(first.url)
        page.sign_in(key=key).raise_for_status()
        assert status(first.url, **halves(page)) == 200
        reply = Page(first.url, **secure).sign_in(key=key)
        secure["Cookie"] = reply.headers["set-cookie"].partition(";")[0]
        secure["X-Onggi-Proof"] = reply.json()["proof"]
    port = httpx.URL(first.url).port
    with network.entered(), contextlib.closing(SignInServer(tmp_path, port)) as second:
        second.configure(behind_tls_proxy=True)
        assert status(second.url, **halves(page)) == 401
        assert status(second.url, **secure) == 200


def test_the_private_socket_signs_in_only_through_a_relay(server, user):
    with httpx.Client(transport=httpx.HTTPTransport(uds=str(server.socket))) as private:
        url, body = "http://localhost/console/session", {"key": user.key}
        private.headers["Origin"] = "http://localhost"
        assert private.post(url, json=body).status_code == 403
        assert private.post(url, json=body, headers={"X-Onggi-Relay": "one"}).status_code == 200


def test_only_the_consoles_own_origin_and_host_are_served(server, user):
    page = user.page()
    for origin in (server.other_url, "null", "https://evil.test"):
        assert page.get("/v1/me", headers={"Origin": origin}).status_code == 403
        assert Page(server.url, Origin=origin).sign_in(key=user.key).status_code == 403
    for host in ("rebound.test", "127.0.0.1.evil.test", "localhost@evil.test"):
        rebound = Page(server.url, Host=host, Origin=f"http://{host}")
        assert rebound.sign_in(key=user.key).status_code == 403
    del page.headers["Origin"]
    assert page.get("/v1/me").status_code == 200
    assert page.get("/v1/me", headers={"Sec-Fetch-Site": "same-site"}).status_code == 403
    assert page.delete("/console/session").status_code == 403


def test_a_sockets_proof_counts_only_with_our_origin(server, user):
    ours = halves(user.page())

    def key(**headers):
        headers |= {"host": server.url.removeprefix("http://"), "cookie": ours["Cookie"]}
        scope = {"type": "websocket", "scheme": "ws", "app": server.app}
        scope["server"] = ("127.0.0.1", int(server.url.rpartition(":")[2]))
        scope["subprotocols"] = ["onggi", f"proof.{ours['X-Onggi-Proof']}"]
        scope["headers"] = [(name.encode(), value.encode()) for name, value in headers.items()]
        return presented_key(HTTPConnection(scope))

    assert server.do(accounts.live_key, key(origin=server.url)).user.name == user.name
    for headers in ({}, {"origin": server.other_url}):
        with pytest.raises(ForbiddenError):
            key(**headers)


@pytest.mark.parametrize("public", [{}, {"public_url": "https://Onggi.test:443/"}])
def test_under_tls_the_cookie_is_secure_and_never_on_a_workspaces_host(server, user, public):
    server.configure(behind_tls_proxy=True, domain="onggi.test", **public)

    def sign_in(host, scheme="https"):
        return Page(server.url, Host=host, Origin=f"{scheme}://{host}").sign_in(key=user.key)

    cookie = sign_in("onggi.test").headers["set-cookie"]
    assert cookie.startswith("__Host-")
    assert {"Secure", "Path=/"} <= set(cookie.split("; "))
    assert sign_in("onggi.test", "http").status_code == 403
    assert sign_in(WORKSPACE_HOST).status_code == 403


def test_a_console_session_ends_with_its_key_or_by_signing_out(server, user):
    first, second, unused = user.page(), user.page(), user.code()
    stolen = halves(first)
    first.delete("/console/session").raise_for_status()
    assert (dict(first.cookies), status(server.url, **stolen)) == ({}, 401)
    assert server.actions(user.name)[-1] == "console.sign-out"
    assert second.get("/v1/me").status_code == 200
    server.do(accounts.revoke_key, user.key_id)
    assert second.get("/v1/me").status_code == 401
    assert Page(server.url).sign_in(code=unused).status_code == 401


def test_a_console_session_cannot_make_a_lasting_credential(user):
    page = user.page()
    assert page.post("/v1/console-links").status_code == 403
    kimchi_key = {"key": "abcdefghijklmnopqrstuvwxyz0123456789"}
    assert page.post("/v1/kimchi-keys", json=kimchi_key).status_code == 403


def test_onggi_console_keeps_the_link_out_of_the_browsers_arguments(server, user, tmp_path):
    browser, seen = tmp_path / "browser", tmp_path / "seen"
    browser.write_text(f'#!/bin/sh\necho "$@" > {seen}.new && /bin/mv {seen}.new {seen}\n')
    browser.chmod(0o700)
    env = {"HOME": str(tmp_path), "ONGGI_HOME": str(tmp_path), "BROWSER": str(browser)}
    env |= {"ONGGI_ENDPOINT": server.url, "ONGGI_API_KEY": user.key}
    url = subprocess.check_output([INSTALLED, "console"], env=env, text=True).strip()
    eventually(seen.exists)
    [page] = tmp_path.rglob("open-console.html")
    assert seen.read_text().strip() == page.as_uri()
    assert (url in page.read_text(), page.stat().st_mode & 0o077) == (True, 0)
    url = json.loads(subprocess.check_output([INSTALLED, "console", "--json"], env=env))["url"]
    assert Page(server.url).sign_in(code=url.partition("#link=")[2]).json()["user"] == user.name


def test_a_link_made_on_the_private_socket_names_the_real_port(server, user):
    with httpx.Client(transport=httpx.HTTPTransport(uds=str(server.socket))) as private:
        reply = private.post("http://localhost/v1/console-links", headers={"X-Api-Key": user.key})
    assert reply.json()["url"].startswith(f"{server.url}/console/#link=")


def test_a_server_will_not_listen_beyond_loopback_without_tls(network):
    with network.entered():
        with pytest.raises(SetupError, match="in the clear"):
            bind_port("0.0.0.0", 0, Settings())
        with contextlib.closing(bind_port("0.0.0.0", 0, Settings(behind_tls_proxy=True))) as bound:
            assert bound.getsockname()[1]


@pytest.mark.parametrize("host", ["onggi.test", "192.0.2.1", "localhost.evil.test", "0.0.0.0"])
def test_the_cli_sends_no_key_in_the_clear_to_another_host(host):
    with pytest.raises(UsageError, match="in the clear"):
        server_url(f"http://{host}:7420")
    assert server_url(f"https://{host}") == f"https://{host}"
