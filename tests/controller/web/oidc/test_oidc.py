"""Single sign-on against a real provider, for the console and for `onggi login`."""

import base64
import contextlib
import hashlib
import html
import os
import re
import subprocess
import time

import httpx
import pytest

from onggi_controller.errors import SetupError
from onggi_controller.settings import Settings, read_settings
from onggi_controller.store import accounts
from onggi_controller.web.oidc import admission
from tests.support.laptop import INSTALLED, Process
from tests.support.sign_ins import CLIENT_SECRET, Page, SignInServer, identity_provider

VERIFIER = "v" * 64
CHALLENGE = base64.urlsafe_b64encode(hashlib.sha256(VERIFIER.encode()).digest()).decode()[:43]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    server = SignInServer(tmp_path_factory.mktemp("server"))
    with contextlib.closing(server), identity_provider(server.url) as server.issuer:
        yield server


@pytest.fixture(autouse=True)
def configure(server):
    def configure(**values):
        client = {"oidc_client_id": "onggi", "oidc_client_secret": CLIENT_SECRET}
        server.configure(
            **{"public_url": server.url, "oidc_issuer": server.issuer} | client | values
        )

    configure(oidc_allowed_domains="example.test")
    return configure


def person(name, **claims):
    return {"sub": name, "email": f"{name}@example.test", "email_verified": True} | claims


def outcome(reply):
    return reply.headers["location"].removeprefix("/console/#")


def signed_in(server, claims):
    page = Page(server.url)
    page.sign_in(code=outcome(page.single_sign_on(claims)).removeprefix("link=")).raise_for_status()
    return page


def name_of(page):
    return page.get("/v1/me").json()["username"]


def shown_code(reply):
    return re.search(r'id="code">([^<]+)', reply.text)[1]


def terminal_code(server, claims):
    return shown_code(
        Page(server.url).single_sign_on(claims, f"/console/oidc?challenge={CHALLENGE}")
    )


def collect(server, code, verifier=VERIFIER):
    return Page(server.url).post("/v1/sign-ins", json={"code": code, "verifier": verifier})


@pytest.mark.parametrize("client", [{}, {"oidc_client_id": "public", "oidc_client_secret": None}])
def test_the_console_signs_in_through_the_provider(server, configure, client):
    configure(oidc_allowed_emails="Ada@Example.test", **client)
    assert Page(server.url).get("/console/sign-in-methods").json() == {"oidc": True}
    assert name_of(signed_in(server, person("ada"))) == "ada@example.test"
    assert server.actions("ada@example.test")[:2] == ["oidc.join", "console.sign-in"]


def test_nobody_may_join_by_default(server, configure):
    configure()
    assert outcome(Page(server.url).single_sign_on(person("new"))) == "error=not-allowed"
    assert server.actions("new@example.test") == []


def test_a_user_is_never_taken_over_by_a_matching_name_or_email(server, configure):
    configure(oidc_allowed_domains="example.test", oidc_allowed_groups="Dev Team")
    server.new_key("bo@example.test")
    assert name_of(signed_in(server, person("bo"))) == "bo@example.test-2"
    assert name_of(signed_in(server, person("bo", sub="other"))) == "bo@example.test-3"
    assert name_of(signed_in(server, person("renamed", sub="bo"))) == "bo@example.test-2"
    unverified = person("bo", sub="third", email_verified=False, preferred_username="local")
    assert outcome(Page(server.url).single_sign_on(unverified)) == "error=not-allowed"
    assert name_of(signed_in(server, unverified | {"groups": ["Dev Team"]})) == "oidc-local"


def test_someone_no_longer_allowed_cannot_sign_in_and_loses_their_keys(server, configure):
    page = signed_in(server, person("cy"))
    key = collect(server, terminal_code(server, person("cy"))).json()["key"]
    configure(oidc_allowed_emails="ada@example.test")
    assert outcome(Page(server.url).single_sign_on(person("cy"))) == "error=not-allowed"
    assert page.get("/v1/me").status_code == 401
    assert server.do(accounts.live_key, key) is None
    assert server.actions("cy@example.test")[-1] == "oidc.refuse"


def test_a_callback_is_good_only_in_the_browser_that_began_it(server):
    first, second = Page(server.url), Page(server.url)
    callback = first.through_provider(first.get("/console/oidc").headers["location"], person("di"))
    assert second.get(callback).status_code == 400
    state = httpx.URL(second.get("/console/oidc").headers["location"]).params["state"]
    assert second.get(callback).status_code == 400
    # With the state put right, the provider refuses the other sign-in's PKCE verifier.
    assert outcome(second.get(callback.copy_set_param("state", state))) == "error=provider"
    assert server.actions("di@example.test") == []


def test_an_id_token_with_another_nonce_is_refused(server, caplog):
    page = Page(server.url)
    address = httpx.URL(page.get("/console/oidc").headers["location"])
    callback = page.through_provider(address.copy_set_param("nonce", "other"), person("ed"))
    assert outcome(page.get(callback)) == "error=provider"
    assert "nonce" in caplog.text


def test_the_providers_failures_are_named(server, configure, caplog):
    assert outcome(Page(server.url).single_sign_on({})) == "error=denied"
    configure(oidc_client_secret="wrong")
    assert outcome(Page(server.url).single_sign_on(person("ed"))) == "error=provider"
    assert "invalid_client" in caplog.text
    configure(oidc_issuer=f"{server.issuer}/")
    assert outcome(Page(server.url).get("/console/oidc")) == "error=provider"
    assert "ONGGI_OIDC_ISSUER must be" in caplog.text


def test_a_terminals_code_needs_its_verifier_and_works_once(server):
    assert collect(server, terminal_code(server, person("fay")), "w" * 64).status_code == 401
    assert Page(server.url).sign_in(code=terminal_code(server, person("fay"))).status_code == 401
    link = outcome(Page(server.url).single_sign_on(person("fay"))).removeprefix("link=")
    assert collect(server, link).status_code == 401
    code = terminal_code(server, person("fay"))
    key = server.do(accounts.live_key, collect(server, code).json()["key"])
    assert key.expires_at == pytest.approx(time.time() + 30 * 86400, abs=3600)
    assert collect(server, code).status_code == 401


def test_a_terminals_code_leaves_only_by_the_users_own_click(server):
    start = f"/console/oidc?challenge={CHALLENGE}&port=3000"
    reply = Page(server.url).single_sign_on(person("gus"), start)
    assert (reply.status_code, reply.next_request) == (200, None)
    assert "If someone sent you here" in reply.text
    assert "frame-ancestors 'none'" in reply.headers["content-security-policy"]


@pytest.mark.parametrize("paste", [False, True])
def test_onggi_login_signs_in_through_the_provider(server, tmp_path, paste):
    env = {"HOME": str(tmp_path), "ONGGI_HOME": str(tmp_path), "BROWSER": "/bin/true"}
    keyboard, terminal = os.openpty()
    command = [INSTALLED, "login", server.url, *["--no-browser"] * paste]
    stdin = subprocess.PIPE if paste else terminal
    with Process(command, env=env, stdin=stdin, stderr=subprocess.PIPE, text=True) as login:
        start = next(line.strip() for line in login.stderr if "challenge=" in line)
        page = Page(server.url)
        reply = page.single_sign_on(person("hal"), start)
        if not paste:
            link = httpx.URL(html.unescape(re.search(r'href="([^"]+)', reply.text)[1]))
            assert page.get(link.copy_set_param("state", "stray")).status_code == 404
            page.get(link).raise_for_status()
        said = login.communicate(f" {shown_code(reply)}\r\n" if paste else None)[1]
    os.close(keyboard)
    os.close(terminal)
    assert login.returncode == 0, said
    assert "as hal@example.test" in said


def test_onggi_login_says_that_pasted_prose_is_no_code(server, tmp_path):
    env = {"HOME": str(tmp_path), "ONGGI_HOME": str(tmp_path)}
    command = [INSTALLED, "login", server.url, "--no-browser"]
    done = subprocess.run(command, env=env, input="Paste this: ab", capture_output=True, text=True)
    assert done.returncode == 2
    assert "paste the code alone" in done.stderr


@pytest.mark.parametrize(
    ("claims", "allowed"),
    [
        ({"email": "Kim@OK.test"}, True),
        ({"email": "kim@ok.test", "email_verified": "true"}, True),
        ({"email": "kim@ok.test", "email_verified": "false"}, False),
        ({"email": "kim@ok.test", "email_verified": None}, False),
        ({"email": "kim@sub.ok.test"}, False),
        ({"email": "kim@notok.test"}, False),
        ({"email": "kim@evil.test@ok.test"}, False),
        ({"email": "kim@o\u212a.test"}, False),
        ({"email": ["kim@ok.test"]}, False),
        ({"groups": "dev"}, True),
        ({"groups": "developers"}, False),
        ({"groups": [{"dev": 1}, "Dev"]}, False),
    ],
)
def test_who_the_rules_admit(claims, allowed):
    settings = Settings(oidc_allowed_domains="ok.test", oidc_allowed_groups="dev, ops")
    assert admission.is_allowed({"email_verified": True} | claims, settings) is allowed


@pytest.mark.parametrize(
    ("claims", "allowed"),
    [
        ({"email": "kim@ok.test", "hd": "ok.test"}, True),
        ({"email": "kim@ok.test"}, False),
        ({"email": "kim@ok.test", "hd": "other.test"}, False),
        ({"email": "kim@other.test", "hd": "ok.test"}, False),
        ({"email": "named@other.test"}, True),
    ],
)
def test_a_personal_google_account_does_not_pass_for_a_domains_own(claims, allowed):
    settings = Settings(
        oidc_issuer="https://accounts.google.com",
        oidc_allowed_domains="ok.test",
        oidc_allowed_emails="named@other.test",
    )
    assert admission.is_allowed({"email_verified": True} | claims, settings) is allowed


@pytest.mark.parametrize(
    ("name", "value", "said"),
    [
        ("OIDC_ISSUER", "http://id.example.test", "https://"),
        ("OIDC_ISSUER", "https://id.example.test", "needs ONGGI_OIDC_CLIENT_ID"),
        ("PUBLIC_URL", "https://example.test/onggi", "no path"),
        ("OIDC_ALLOWED_DOMAINS", "*", "is not like example.com"),
        ("OIDC_ALLOWED_EMAILS", "example.test", "is not like ada@example.com"),
    ],
)
def test_a_bad_setting_is_named(monkeypatch, name, value, said):
    monkeypatch.setenv(f"ONGGI_{name}", value)
    with pytest.raises(SetupError, match=said):
        read_settings()
