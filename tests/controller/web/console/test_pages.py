"""The console's own files are a page, and no other reply is."""

import json
import re
import uuid
from types import SimpleNamespace

import pytest
from starlette.testclient import TestClient

from onggi_controller.settings import Settings
from onggi_controller.web.app import make_app
from tests.support.installing import CHECKOUT

WORKSPACE = str(uuid.uuid4())


@pytest.fixture(scope="module")
def client():
    """With no store behind it, so whatever looks at a key fails with an uncaught error."""
    context = SimpleNamespace(settings=Settings(domain="onggi.test"))
    app = make_app(SimpleNamespace(context=context))
    return TestClient(app, "https://onggi.test", raise_server_exceptions=False)


def policy(reply):
    rules = map(str.split, reply.headers["content-security-policy"].split(";"))
    return {name: sources for name, *sources in rules}


def is_inert(reply):
    return (
        policy(reply).get("sandbox") == []
        and policy(reply)["default-src"] == ["'none'"]
        and reply.headers["x-content-type-options"] == "nosniff"
        and reply.headers["cache-control"] == "no-store"
        and not re.search("html|xml|script", reply.headers.get("content-type", ""))
    )


def test_the_page_runs_only_its_own_scripts_and_cannot_be_framed(client):
    page = client.get("/")
    assert (page.status_code, page.url.path) == (200, "/console/")
    assert page.headers["content-type"] == "text/html; charset=utf-8"
    rules = policy(page)
    assert rules["script-src"] == rules["connect-src"] == rules["img-src"] == ["'self'"]
    for name in ("default-src", "frame-ancestors", "base-uri", "form-action", "trusted-types"):
        assert rules[name] == ["'none'"]
    assert rules["require-trusted-types-for"] == ["'script'"]
    assert page.headers["x-content-type-options"] == "nosniff"
    assert page.headers["referrer-policy"] == "no-referrer"


def test_a_browser_asks_again_and_keeps_only_what_is_unchanged(client):
    script, style = (client.get(f"/console/vendor/xterm.{kind}") for kind in ("mjs", "css"))
    assert script.headers["content-type"] == "text/javascript; charset=utf-8"
    assert script.headers["cache-control"] == "no-cache"
    held = {"If-None-Match": script.headers["etag"]}
    again = client.get(script.url, headers=held)
    assert (again.status_code, again.content, policy(again)) == (304, b"", policy(script))
    assert client.get(style.url, headers=held).content == style.content != b""


@pytest.mark.parametrize(
    "name", ["none.js", "vendor", "%2e%2e/pages.py", "%2e%2e/static/index.html", "%00.js"]
)
def test_nothing_else_is_served_as_a_file(client, name):
    reply = client.get(f"/console/{name}")
    assert (reply.status_code, is_inert(reply)) == (404, True)


@pytest.mark.parametrize("host", ["{}.onggi.test", "{}.ONGGI.test:8443", "{}.onggi.test."])
@pytest.mark.parametrize("path", ["/", "/console/", "/console/vendor/xterm.mjs"])
def test_a_workspaces_host_never_serves_the_console(client, host, path):
    reply = client.get(path, headers={"Host": host.format(WORKSPACE)})
    assert (reply.status_code in (403, 404), is_inert(reply)) == (True, True)


def test_no_reply_of_the_api_is_a_page(client):
    statuses = set()
    for path, methods in client.get("/openapi.json").json()["paths"].items():
        for method in methods:
            url = re.sub(r"\{.*?\}", WORKSPACE, path)
            reply = client.request(method, url, headers={"X-Api-Key": "key"})
            assert is_inert(reply), (method, path)
            statuses.add(reply.status_code)
    assert {200, 500} <= statuses


def test_each_library_is_pinned_by_its_checksum_and_by_no_address():
    wanted = json.loads((CHECKOUT / "deploy/console/package.json").read_text())["dependencies"]
    lock = (CHECKOUT / "deploy/console/package-lock.json").read_text()
    assert "://" not in lock
    locked = json.loads(lock)["packages"]
    assert {
        name.removeprefix("node_modules/"): each["version"]
        for name, each in locked.items()
        if each.get("integrity", "").startswith("sha512-")
    } == wanted
