"""The embedded controller and the CLI behind a real proxy, with a company's CA."""

import contextlib
import json
import subprocess

from tests.support.controllers import new_key
from tests.support.mocks import HttpMock, HttpsMock
from tests.support.repositories import make_repository
from tests.support.tinyproxy import PASSWORD, TOKEN, Tinyproxy
from tests.support.tmux import Tmux


def test_workspaces_use_the_shells_proxy_and_ca_and_never_see_the_password(
    new_laptop, network, tmp_path
):
    with (
        HttpsMock(network, "secure.company.test", tmp_path) as secure,
        HttpMock(network, "plain.company.test") as plain,
        HttpMock(network, "near.company.test") as near,
        Tinyproxy(network, tmp_path, hosts={plain.name: plain.address}, only_443=True) as proxy,
    ):
        laptop = new_laptop(
            HTTPS_PROXY=proxy.url,
            NO_PROXY=near.name,
            SSL_CERT_FILE=str(secure.certificate),
            ONGGI_EGRESS_INTERNAL=network.MOCKS,
        )
        template = json.dumps({"egressPolicy": {"allowed": ["*.company.test"]}})
        project = make_repository(laptop.home / "project", {"kimchi_workspace.yaml": template})
        workspace = laptop.teleport(project)["workspace"]
        sites = (secure, plain, plain, near)
        said = laptop.sh(workspace, "curl -sS " + " ".join(site.url for site in sites))
        assert said == "".join(f"hello from {site.name}\n" for site in sites)
        assert {f"CONNECT {secure.address}:443", f"GET {plain.url}/"} <= set(proxy.requests)
        assert not any(near.name in each or near.address in each for each in proxy.requests)

    inside = laptop.sh(workspace, "env; cat /proc/[0-9]*/{environ,cmdline} 2>&1; true")
    assert "HOME=" in inside
    assert PASSWORD not in inside
    search = ["grep", "-rlF", "-D", "skip", "-e", PASSWORD, "-e", TOKEN, laptop.state]
    assert subprocess.run(search, capture_output=True, text=True).stdout == ""


def test_the_api_the_terminal_and_ssh_go_through_the_proxy(new_laptop, network, tmp_path):
    cert, key = str(tmp_path / "cert.pem"), str(tmp_path / "key.pem")
    request = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=test -addext"
    names = "subjectAltName=DNS:onggi.company.test,IP:127.0.0.1"
    subprocess.run([*request.split(), names, "-out", cert, "-keyout", key], check=True)
    host = new_laptop(ONGGI_TLS_CERT=cert, ONGGI_TLS_KEY=key)
    with contextlib.ExitStack() as stack:
        server = stack.enter_context(host.start("serve", "--port", "0"))
        stack.callback(server.terminate)
        port = server.stderr.readline().rpartition(":")[2].strip()
        hosts = {"onggi.company.test": "127.0.0.1"}  # so nothing can go round the proxy
        proxy = stack.enter_context(Tinyproxy(network, tmp_path, hosts=hosts))
        laptop = new_laptop()
        env = {
            "ONGGI_ENDPOINT": f"https://onggi.company.test:{port}",
            "ONGGI_API_KEY": new_key(host, "remote")["key"],
            "ONGGI_COMPANY_CA": cert,
            "HTTPS_PROXY": proxy.url,
        }
        project = make_repository(laptop.home / "project", {"README.md": "hello\n"})
        session = ["--", "sh", "-c", "echo behind-$((6 * 7)); cat"]
        laptop.run("teleport", "--detach", *session, cwd=project, env=env)
        assert laptop.sh("project", "cat README.md", env=env) == "hello\n"
        terminal = stack.enter_context(contextlib.closing(Tmux(laptop.env | env)))
        terminal.start(laptop.command([laptop.program, "attach", "project"]))
        terminal.wait_for("behind-42")

        for change, status, words in [
            ({"HTTPS_PROXY": proxy.url + "0"}, 1, "Check the proxy"),
            ({"HTTPS_PROXY": proxy.url.replace("me:", "you:")}, 1, "its login"),
            ({"HTTPS_PROXY": proxy.url.replace("http", "socks5")}, 2, "SOCKS"),
            ({"ONGGI_COMPANY_CA": ""}, 1, "set ONGGI_COMPANY_CA"),
            ({"ONGGI_COMPANY_CA": key}, 2, "not a file of PEM certificates"),
            ({"SSL_CERT_FILE": f"{cert}.gone"}, 2, "SSL_CERT_FILE: cannot read"),
        ]:
            said = laptop.run("remote-sessions", env=env | change, status=status).stderr
            assert words in " ".join(said.split())
            assert PASSWORD not in said

        direct = {"ONGGI_ENDPOINT": f"https://127.0.0.1:{port}", "NO_PROXY": "127.0.0.0/8"}
        assert laptop.sh("project", "echo direct", env=env | direct) == "direct\n"
        assert set(proxy.requests) == {f"CONNECT onggi.company.test:{port}"}
