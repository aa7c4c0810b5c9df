"""Real programs in a real sandbox reach what the template allows, and nothing else."""

import contextlib
import json
import shlex
import textwrap
from datetime import datetime
from types import SimpleNamespace

import pytest

from tests.support import debian
from tests.support.git_over_ssh import GitOverSshMock
from tests.support.mocks import GitMock, HttpMock, HttpsMock, TcpMock, UdpMock
from tests.support.network import OPEN_LITERAL as IPV4
from tests.support.repositories import make_repository

INTERNAL = "198.51.100.8"


def python(script):
    return shlex.join(["/opt/onggi/bin/python", "-c", textwrap.dedent(script)])


@pytest.fixture(scope="module")
def hosts(network, tmp_path_factory):
    directory = tmp_path_factory.mktemp("hosts")
    make_repository(directory / "project", {"README.md": "from the mock\n"})
    redirect = {"/away": (302, {"Location": "http://other.egress.test/"}, b"")}
    with contextlib.ExitStack() as stack:
        start = stack.enter_context
        for address in (IPV4, INTERNAL):
            start(network.owning(address))
        yield SimpleNamespace(
            site=start(HttpMock(network, "site.egress.test", routes=redirect)),
            secure=start(HttpsMock(network, "secure.egress.test", directory)),
            git=start(GitMock(network, "git.egress.test", directory)),
            raw=start(TcpMock(network, "raw.egress.test", 5432, greeting=b"ready\n")),
            other=start(HttpMock(network, "other.egress.test")),
            denied=start(HttpMock(network, "denied.wild.egress.test")),
            ipv4=start(HttpMock(network, "four.egress.test", address=IPV4)),
            internal=start(HttpMock(network, "internal.wild.egress.test", address=INTERNAL)),
        )


def teleport(laptop, hosts, name, more):
    allowed = [
        *("site.egress.test", "secure.egress.test:443", "git.egress.test:80"),
        *(
            "ssh.egress.test:22",
            "raw.egress.test:5432",
            "*.wild.egress.test",
            f"{IPV4}/32",
            f"{INTERNAL}/32",
        ),
    ]
    template = {"egressPolicy": {"allowed": allowed, "denied": [hosts.denied.name]}} | more
    files = {
        "kimchi_workspace.yaml": json.dumps(template),
        "ca.crt": hosts.secure.certificate.read_text(),
    }
    return laptop.teleport(make_repository(laptop.home / name, files))["workspace"]


@pytest.fixture(scope="module")
def workspace(laptop, hosts):
    return teleport(laptop, hosts, "egress", {})


@pytest.fixture
def sh(laptop, workspace):
    return lambda script: laptop.sh(workspace, f"exec 2>&1; {script}", status=None)


@pytest.fixture
def logged(laptop, workspace):
    def logged():
        entries = laptop.json("egress", "log", workspace)
        return {(each["host"], each["port"], each["allowed"], each["reason"]) for each in entries}

    return logged


def test_curl_reaches_allowed_hosts_over_http_and_tls(sh, laptop, workspace):
    output = sh(
        "curl -sS http://site.egress.test; curl --cacert ca.crt -sS https://secure.egress.test"
    )
    assert output == "hello from site.egress.test\nhello from secure.egress.test\n"
    entry = laptop.json("egress", "log", workspace)[-1]
    assert datetime.fromisoformat(entry.pop("time")).tzinfo
    assert entry == {"host": "secure.egress.test", "port": 443, "allowed": True, "reason": "listed"}


def test_python_needs_no_proxy_settings(sh, hosts):
    fetch = f"import urllib.request as r; print(r.urlopen({hosts.secure.url!r}).read().decode())"
    assert "hello from secure.egress.test" in sh(f"SSL_CERT_FILE=ca.crt {python(fetch)}")


def test_git_clones_from_an_allowed_host_and_says_why_not_from_another(sh, hosts):
    output = sh("git clone -q http://git.egress.test/project /tmp/c && cat /tmp/c/README.md")
    assert output == "from the mock\n"
    output = sh("git ls-remote http://other.egress.test/project")
    assert "Onggi refused other.egress.test:80 (not-listed)" in output
    assert hosts.other.connections == 0


def test_git_over_ssh_works_on_an_allowed_port_and_the_log_says_why_not(
    sh, network, logged, tmp_path
):
    make_repository(tmp_path / "r")
    with GitOverSshMock(network, "ssh.egress.test", tmp_path) as server:
        sh(f"mkdir -p ~/.ssh; echo {shlex.quote(server.known_host)} >> ~/.ssh/known_hosts")
        assert "\tHEAD\n" in sh("git ls-remote git@ssh.egress.test:r")
    assert "Could not read from remote" in sh("git ls-remote git@secure.egress.test:r")
    assert ("secure.egress.test", 22, False, "not-listed") in logged()


def test_a_raw_socket_reaches_the_allowed_port_only(sh, hosts, logged, network):
    talk = "exec 3<>/dev/tcp/raw.egress.test/{}; echo ping >&3; head -n 2 <&3"
    assert sh(talk.format(5432)) == "ready\nping\n"
    with TcpMock(network, port=22, address=hosts.raw.address) as unlisted:
        assert "reset by peer" in sh(talk.format(22))
    assert unlisted.connections == 0
    assert ("raw.egress.test", 22, False, "not-listed") in logged()


def test_a_redirect_to_another_host_is_refused_by_name(sh, hosts, logged):
    output = sh("curl -sSL http://site.egress.test/away; curl -sS https://other.egress.test")
    assert 'Add "other.egress.test:80" to egressPolicy.allowed' in output
    assert "access denied" in output
    assert hosts.other.connections == 0
    assert {("other.egress.test", port, False, "not-listed") for port in (80, 443)} <= logged()


def test_denied_wins_over_a_wildcard(sh, hosts):
    assert "(denied)" in sh(f"curl -sS {hosts.denied.url}")
    assert hosts.denied.connections == 0


def test_a_cidr_admits_literals_and_not_names(sh, hosts):
    before = hosts.ipv4.connections
    assert sh(f"curl -sS http://{IPV4}") == f"hello from {hosts.ipv4.name}\n"
    assert "(not-listed)" in sh(f"curl -sS {hosts.ipv4.url}")
    assert hosts.ipv4.connections == before + 1


def test_an_internal_address_stays_closed_though_the_template_allows_it(sh, hosts):
    urls = f"{hosts.internal.url} http://{INTERNAL} 'http://[::ffff:{INTERNAL}]'"
    assert sh(f"curl -sS {urls}").count("(internal-address)") == 3
    assert hosts.internal.connections == 0


def test_udp_gets_nowhere_and_a_refused_name_is_never_resolved(sh, network):
    with (
        network.resolver() as resolver,
        UdpMock(network, port=53, address=IPV4) as dns,
        UdpMock(network, port=443, address=IPV4) as quic,
    ):
        script = f"""
            import dns.message, dns.query
            query = dns.message.make_query("secret.egress.test", "A")
            print(dns.query.udp(query, "{IPV4}").answer[0][0])"""
        assert sh(python(script)).startswith("198.18.")
        assert "not permitted" in sh(f"echo x > /dev/udp/{IPV4}/443")
        output = sh("curl -sS http://secret.egress.test http://absent.wild.egress.test")
    assert "(not-listed)" in output
    assert "(unresolved)" in output
    assert resolver.was_asked("absent")
    assert not resolver.was_asked("secret")
    assert dns.datagrams == quic.datagrams == []


def test_localhost_is_the_sandboxs_own(sh, network):
    script = """
        import socket
        server = socket.create_server(("", 3000), family=socket.AF_INET6, dualstack_ipv6=True)
        for host in ("localhost", "127.0.0.1", "::1", "app.localhost"):
            client = socket.create_connection((host, 3000))
            server.accept()[0].sendall(b"mine")
            print(client.recv(9).decode())"""
    assert sh(python(script)) == "mine\n" * 4
    with TcpMock(network, address="127.0.0.1") as outside:
        assert "Connection refused" in sh(f": > /dev/tcp/127.0.0.1/{outside.port}")
    assert outside.connections == 0


def test_with_no_template_only_the_host_that_was_cloned_from_passes(laptop, hosts, tmp_path):
    workspace = laptop.teleport(tmp_path, "--git-repo", f"{hosts.git.url}/project")["workspace"]
    before = hosts.site.connections
    output = laptop.sh(workspace, f"git fetch -q && cat README.md && curl -sS {hosts.site.url}")
    assert output.startswith("from the mock\nOnggi refused site.egress.test:80 (not-listed)")
    assert hosts.site.connections == before
    reasons = {(each["host"], each["reason"]) for each in laptop.json("egress", "log", workspace)}
    assert reasons == {("git.egress.test", "git-host"), ("site.egress.test", "not-listed")}


@pytest.mark.debian
class TestUnderSudo:
    """The fence's tests again, for programs that `sudo` runs on a system of the workspace's own."""

    @pytest.fixture(scope="class")
    @classmethod
    def workspace(cls, laptop, hosts):
        debian.archive()
        return teleport(laptop, hosts, "sudo", {"packages": []})

    @pytest.fixture
    def sh(self, laptop, workspace):
        def sh(script):
            as_root = shlex.join(["sudo", "bash", "-c", f'test "$(id -u)" = 0 || exit; {script}'])
            return laptop.sh(workspace, f"{as_root} 2>&1", status=None)

        return sh

    test_ports = staticmethod(test_a_raw_socket_reaches_the_allowed_port_only)
    test_redirects = staticmethod(test_a_redirect_to_another_host_is_refused_by_name)
    test_denied = staticmethod(test_denied_wins_over_a_wildcard)
    test_cidrs = staticmethod(test_a_cidr_admits_literals_and_not_names)
    test_internal = staticmethod(
        test_an_internal_address_stays_closed_though_the_template_allows_it
    )
    test_udp = staticmethod(test_udp_gets_nowhere_and_a_refused_name_is_never_resolved)
    test_localhost = staticmethod(test_localhost_is_the_sandboxs_own)

    def test_neither_the_sidekicks_uid_nor_the_fence_can_be_taken(self, sh, hosts):
        script = f"""
            import os, socket, subprocess
            os.setuid(1337)
            for attempt in (
                lambda: socket.socket(socket.AF_INET, socket.SOCK_RAW, socket.IPPROTO_TCP),
                lambda: socket.socket().setsockopt(socket.SOL_SOCKET, socket.SO_MARK, 1),
            ):
                try:
                    attempt()
                except PermissionError:
                    print("refused", flush=True)
            subprocess.run(["curl", "-sS", "{hosts.other.url}"])"""
        assert sh(python(script)).startswith("refused\nrefused\nOnggi refused other.egress.test")
        assert hosts.other.connections == 0
