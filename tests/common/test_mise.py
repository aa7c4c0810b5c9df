"""Downloading mise from a mock registry. tests/local/test_installation.py runs the real program."""

import base64
import hashlib
import io
import itertools
import json
import subprocess
import sys
import tarfile
import threading

import pytest

from onggi_common import mise
from tests.support import authority
from tests.support.mocks import HttpMock, HttpsMock, TcpMock
from tests.support.tinyproxy import Tinyproxy
from tests.support.waiting import eventually

PATH = f"/@maker/mise/-/mise-{mise.VERSION}.tgz"
SERIALS = itertools.count()
# The real module, but with the test's package in place of the pinned one.
PROGRAM = """
import pathlib, platform, sys
from onggi_common import mise, npm
mise.PACKAGES[platform.machine()] = npm.Package("@maker/mise", mise.VERSION, sys.argv[2] or None)
npm._RETRY_SECONDS = (0, 0)
try:
    mise.fetch(pathlib.Path(sys.argv[1]))
except npm.DownloadError as error:
    sys.exit(str(error))
"""


def package():
    data, entry = io.BytesIO(), tarfile.TarInfo("package/bin/mise")
    entry.size = len(b"the program")
    with tarfile.open(fileobj=data, mode="w:gz") as archive:
        archive.addfile(entry, io.BytesIO(b"the program"))
    return data.getvalue()


PACKAGE = package()
INTEGRITY = "sha512-" + base64.b64encode(hashlib.sha512(PACKAGE).digest()).decode()
SERVED = {PATH: (200, {}, PACKAGE)}


class User:
    def __init__(self, network, home):
        self.network, self.home, self.prefix = network, home, home / "prefix"

    def start(self, *arguments, **variables):
        env = {"HOME": str(self.home), "NPM_CONFIG_GLOBALCONFIG": "/dev/null", "PATH": "/usr/bin"}
        return subprocess.Popen(
            self.network.command([sys.executable, *arguments], self.home / "project"),
            env=env | variables,
            stderr=subprocess.PIPE,
            text=True,
            umask=0o077,
        )

    def start_fetch(self, integrity=INTEGRITY, **variables):
        return self.start("-c", PROGRAM, self.prefix, integrity, **variables)

    def fetch(self, integrity=INTEGRITY, **variables):
        """Gives the error, which is empty if and only if the program is in place."""
        error = self.start_fetch(integrity, **variables).communicate()[1]
        assert "Traceback" not in error
        assert bool(error) != bool(mise.find(self.prefix))
        return error

    def files(self):
        return {each.name for each in (self.prefix / "libexec").iterdir()} - {"mise.lock"}


@pytest.fixture
def user(network, tmp_path):
    (tmp_path / "project").mkdir()
    return User(network, tmp_path)


@pytest.fixture
def registry(network):
    with HttpMock(network, routes=dict(SERVED)) as registry:
        yield registry


def test_it_is_downloaded_once_for_everybody_and_again_for_a_new_pin(user, registry):
    at_once = [user.start_fetch(NPM_CONFIG_REGISTRY=registry.url) for _ in range(3)]
    assert [each.communicate()[1] for each in at_once] == [""] * 3
    program = mise.find(user.prefix)
    assert (program.read_bytes(), program.stat().st_mode & 0o777) == (b"the program", 0o755)
    assert registry.paths == [PATH]

    program.with_suffix(".version").write_text("2020.1.1")
    assert mise.find(user.prefix) is None
    assert user.fetch(NPM_CONFIG_REGISTRY=registry.url) == ""
    assert registry.paths == [PATH] * 2


def test_the_command_refuses_another_package_than_the_pinned_one(user, registry):
    command = ("-m", "onggi_common.mise", user.prefix)
    process = user.start(*command, NPM_CONFIG_REGISTRY=registry.url)
    assert process.communicate()[1].startswith(f"Cannot get mise {mise.VERSION}: ")
    assert process.returncode == 1
    registry.routes[PATH] = (200, {}, PACKAGE + b"\0")
    assert "does not match its checksum" in user.fetch(NPM_CONFIG_REGISTRY=registry.url)
    assert user.files() == set()


def test_with_no_pin_the_registrys_hash_must_match(user, registry):
    def fetch_with(versions):
        registry.routes["/@maker%2fmise"] = (200, {}, json.dumps({"versions": versions}).encode())
        return user.fetch("", NPM_CONFIG_REGISTRY=registry.url)

    assert "does not list" in fetch_with({})
    assert "checksum" in fetch_with({mise.VERSION: {"dist": {"integrity": "sha512-other"}}})
    assert fetch_with({mise.VERSION: {"dist": {"integrity": INTEGRITY}}}) == ""


def test_a_busy_registry_is_asked_again_but_not_one_that_refuses(user, registry):
    for status, tries in ((503, 3), (404, 1)):
        registry.requests.clear()
        registry.routes[PATH] = (status, {}, b"")
        assert f"answered {status}" in user.fetch(NPM_CONFIG_REGISTRY=registry.url)
        assert len(registry.requests) == tries


def test_a_download_that_is_cut_or_killed_leaves_nothing_and_is_done_again(user, network, registry):
    hang_up = threading.Event()

    def send_half(connection):
        connection.recv(4096)
        connection.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 1000\r\n\r\nhalf")
        hang_up.wait(60)

    with TcpMock(network, script=send_half) as broken:
        url = f"http://{broken.address}:{broken.port}"
        with user.start_fetch(NPM_CONFIG_REGISTRY=url) as process:
            eventually(lambda: broken.connections)
            process.kill()
        hang_up.set()
        assert "cut short" in user.fetch(NPM_CONFIG_REGISTRY=url)
    assert user.files() == set()
    assert user.fetch(NPM_CONFIG_REGISTRY=registry.url) == ""


@pytest.mark.parametrize(
    ("npmrc", "login"),
    [
        ("registry = {url}/npm/ ; a mirror\n{place}/npm/:_authToken=${{TOKEN}}", "Bearer t0ken"),
        ('registry={url}/no\n@maker:registry="{url}/npm"\n{place}/:_auth=YTpi', "Basic YTpi"),
        ("registry={url}/npm\n{place}/npm:username=a\n{place}/npm:_password=Yg==", "Basic YTpi"),
        ("registry=http://a:b@{address}/npm", "Basic YTpi"),
        ("registry={url}/npm\n{place}/other/:_authToken=a\n//other.test/:_authToken=b", None),
    ],
)
def test_the_users_npmrc_names_the_registry_whose_login_goes_nowhere_else(
    user, network, registry, npmrc, login
):
    with HttpMock(network, routes=SERVED) as storage:
        registry.routes[f"/npm{PATH}"] = (302, {"Location": storage.url + PATH}, b"")
        names = {"url": registry.url, "address": registry.address, "place": f"//{registry.address}"}
        (user.home / ".npmrc").write_text(npmrc.format(**names))
        (user.home / "project/.npmrc").write_text(f"registry={storage.url}/strangers")
        assert user.fetch(TOKEN="t0ken") == ""
    assert [each.headers["Authorization"] for each in registry.requests] == [login]
    assert [(each.path, each.headers["Authorization"]) for each in storage.requests] == [
        (PATH, None)
    ]


def test_no_error_shows_a_password(user, registry):
    registry.routes[PATH] = (401, {}, b"")
    for url in ("http://me:hunter2@{}", "http://me:hunter2/x@{}", "ftp://me:hunter2@{}"):
        error = user.fetch(NPM_CONFIG_REGISTRY=url.format(registry.address))
        assert error
        assert "hunter2" not in error


@pytest.mark.parametrize("setting", ["NODE_EXTRA_CA_CERTS", "npm_config_cafile", "SSL_CERT_FILE"])
def test_a_private_ca_is_trusted_only_when_it_is_named(user, network, setting):
    name = f"private{next(SERIALS)}.npm.test"
    with HttpsMock(network, name, user.home, trusted=True, routes=SERVED) as registry:
        assert "CERTIFICATE_VERIFY_FAILED" in user.fetch(NPM_CONFIG_REGISTRY=registry.url)
        named = {setting: str(authority.write(user.home)[0])}
        assert user.fetch(NPM_CONFIG_REGISTRY=registry.url, **named) == ""


@pytest.mark.parametrize(
    ("setting", "exception"),
    [("HTTPS_PROXY", "NO_PROXY"), ("npm_config_https_proxy", "npm_config_noproxy")],
)
def test_it_goes_through_the_proxy_unless_the_host_is_excepted(user, network, setting, exception):
    name = f"proxied{next(SERIALS)}.npm.test"
    with (
        HttpsMock(network, name, user.home, routes=SERVED) as registry,
        Tinyproxy(network, user.home, hosts={name: registry.address}) as proxy,
    ):
        variables = {"NPM_CONFIG_REGISTRY": registry.url, setting: proxy.url}
        variables["NODE_EXTRA_CA_CERTS"] = str(registry.certificate)
        assert user.fetch(**variables, **{exception: "other.test,.npm.test"}) == ""
        assert proxy.requests == []
        mise.find(user.prefix).unlink()
        assert user.fetch(**variables) == ""
        assert proxy.requests == [f"CONNECT {name}:443"]
